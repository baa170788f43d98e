perch_add_fuzzer(catalog fuzz_catalog.c seeds/catalog perch-collect)
