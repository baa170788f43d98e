add_executable(native-jobs jobs/native.cpp)
add_executable(c-jobs jobs/plain.c)
