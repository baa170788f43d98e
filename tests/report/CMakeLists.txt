perch_add_unit_test(short-names short_names_test.c perch-report)
perch_add_fuzzer(short-names fuzz_short_names.c seeds perch-report)
