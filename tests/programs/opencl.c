/* For each line of input, runs a kernel 25 times and checks its result. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(void)
{
    const char *source = "kernel void bump(global int *value) { *value += 1; }";
    cl_platform_id platform;
    cl_device_id device;
    int value = 0, expected = 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "bump", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
    for (char line[32]; value == expected && write(STDOUT_FILENO, "done\n", 5) == 5 &&
                        fgets(line, sizeof line, stdin);) {
        for (int i = 0; i < 25; i++, expected++)
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
    }
    return value != expected;
}
