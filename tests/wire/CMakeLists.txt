perch_add_unit_test(wire wire_test.c perch-stacks)
