/*
 * The program that `make demo` profiles: heat spreading over a plate. It is an ordinary OpenCL
 * program, with no markers, no events and no profiling flag. It has a common fault for the profiler
 * to find: it parses each frame's input while the device has nothing to do. It prints "ready" once
 * its kernels exist, and runs until it is stopped.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define SIDE 1024
#define CELLS ((size_t)SIDE * SIDE)
#define BUFFER_BYTES ((CELLS + 2 * SIDE) * sizeof(float)) /* with a cold row at each end */
#define STEPS_PER_FRAME 8
#define SENSORS 150000
#define READING_BYTES 24

/* Keeps a phase as a frame of its own in the flame graph. */
#define PHASE __attribute__((noinline)) static

static const char *source =
    "__kernel void add_heat(__global float *plate, __global const float *heat) {\n"
    "    size_t cell = get_global_id(0);\n"
    "    plate[cell] += heat[cell];\n"
    "}\n"
    "__kernel void diffuse(__global const float *from, __global float *to) {\n"
    "    size_t side = get_global_size(0);\n"
    "    size_t cell = (get_global_id(1) + 1) * side + get_global_id(0);\n"
    "    to[cell] = 0.249f * (from[cell - 1] + from[cell + 1] +\n"
    "                         from[cell - side] + from[cell + side]);\n"
    "}\n"
    "__kernel void colourise(__global const float *plate, __global uchar4 *picture) {\n"
    "    size_t cell = get_global_id(0);\n"
    "    float level = sqrt(clamp(plate[cell], 0.0f, 1.0f));\n"
    "    picture[cell] = (uchar4)(255 * level, 255 * level * level, 64, 255);\n"
    "}\n";

struct simulation {
    cl_context context;
    cl_command_queue queue;
    cl_kernel add_heat;
    cl_kernel diffuse;
    cl_kernel colourise;
    cl_mem plates[2];
    cl_mem heat;
    char *readings; /* "CELL HEAT" for each sensor, as text */
    float *host_heat;
    cl_uchar4 *host_picture;
};

static void check(cl_int status, const char *what)
{
    if (status == CL_SUCCESS)
        return;
    fprintf(stderr, "heat: cannot %s (OpenCL error %d)\n", what, status);
    exit(1);
}

static cl_mem new_buffer(const struct simulation *simulation)
{
    cl_int status;
    cl_mem buffer =
        clCreateBuffer(simulation->context, CL_MEM_READ_WRITE, BUFFER_BYTES, NULL, &status);

    check(status, "allocate");
    return buffer;
}

static void launch(const struct simulation *simulation, cl_kernel kernel, cl_mem first,
                   cl_mem second, cl_uint dimensions)
{
    size_t size[] = {dimensions == 1 ? CELLS : SIDE, SIDE};

    clSetKernelArg(kernel, 0, sizeof(cl_mem), &first);
    clSetKernelArg(kernel, 1, sizeof(cl_mem), &second);
    check(clEnqueueNDRangeKernel(simulation->queue, kernel, dimensions, NULL, size, NULL, 0, NULL,
                                 NULL),
          "launch a kernel");
}

static cl_device_id first_device(void)
{
    cl_platform_id platforms[8];
    cl_uint count = 0;
    cl_device_id device = NULL;

    clGetPlatformIDs(8, platforms, &count);
    for (cl_uint i = 0; i < count && i < 8 && !device; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    check(device ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "find a device; `make setup` installs one");
    return device;
}

static char *write_readings(void)
{
    char *text = malloc((size_t)SENSORS * READING_BYTES);

    check(text ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, "allocate");
    for (size_t i = 0, at = 0; i < SENSORS; i++)
        at += (size_t)snprintf(text + at, READING_BYTES, "%zu %.7f\n", i * 7919 % CELLS,
                               (double)(i % 97) / 9700);
    return text;
}

static void set_up(struct simulation *simulation)
{
    cl_device_id device = first_device();
    const float cold = 0;
    cl_int status;

    simulation->context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "open the device");
    simulation->queue = clCreateCommandQueue(simulation->context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(simulation->context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "build the kernels");
    simulation->add_heat = clCreateKernel(program, "add_heat", NULL);
    simulation->diffuse = clCreateKernel(program, "diffuse", NULL);
    simulation->colourise = clCreateKernel(program, "colourise", NULL);
    simulation->plates[0] = new_buffer(simulation);
    simulation->plates[1] = new_buffer(simulation);
    simulation->heat = new_buffer(simulation);
    simulation->readings = write_readings();
    simulation->host_heat = calloc(CELLS, sizeof(float));
    simulation->host_picture = calloc(CELLS, sizeof(cl_uchar4));
    check(simulation->host_heat && simulation->host_picture ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY,
          "allocate");
    for (int i = 0; i < 2; i++)
        check(clEnqueueFillBuffer(simulation->queue, simulation->plates[i], &cold, sizeof(cold), 0,
                                  BUFFER_BYTES, 0, NULL, NULL),
              "clear the plate");
}

PHASE void load_sensors(struct simulation *simulation)
{
    char *next = simulation->readings;

    for (int i = 0; i < SENSORS; i++) {
        size_t cell = strtoul(next, &next, 10);

        simulation->host_heat[cell % CELLS] = strtof(next, &next);
    }
}

PHASE void apply_heat(struct simulation *simulation)
{
    check(clEnqueueWriteBuffer(simulation->queue, simulation->heat, CL_FALSE, 0,
                               CELLS * sizeof(float), simulation->host_heat, 0, NULL, NULL),
          "upload");
    launch(simulation, simulation->add_heat, simulation->plates[0], simulation->heat, 1);
}

PHASE void solve(struct simulation *simulation)
{
    for (int step = 0; step < STEPS_PER_FRAME; step++)
        launch(simulation, simulation->diffuse, simulation->plates[step % 2],
               simulation->plates[1 - step % 2], 2);
    check(clFinish(simulation->queue), "wait");
}

PHASE void render(struct simulation *simulation)
{
    cl_mem picture = new_buffer(simulation);

    launch(simulation, simulation->colourise, simulation->plates[0], picture, 1);
    check(clEnqueueReadBuffer(simulation->queue, picture, CL_TRUE, 0, CELLS * sizeof(cl_uchar4),
                              simulation->host_picture, 0, NULL, NULL),
          "download");
    clReleaseMemObject(picture);
}

PHASE void run_frame(struct simulation *simulation)
{
    load_sensors(simulation);
    apply_heat(simulation);
    solve(simulation);
    render(simulation);
}

int main(void)
{
    struct simulation simulation;

    set_up(&simulation);
    /* A runtime may compile a kernel again at its first launch. */
    run_frame(&simulation);
    puts("ready");
    fflush(stdout);
    for (;;)
        run_frame(&simulation);
}
