perch_add_unit_test(naming naming_test.c perch-stacks)
perch_add_unit_test(unwinding unwinding_test.c perch-stacks)
perch_add_fuzzer(jit-map fuzz_jit_map.c seeds/jit-map perch-stacks)
