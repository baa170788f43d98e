perch_add_fuzzer(ring fuzz_ring.c seeds/ring perch-collect)
