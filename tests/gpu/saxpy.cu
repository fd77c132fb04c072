// Times its own work with events. `saxpy LAUNCHES` prints what it did as JSON.
#include "fixture.h"

#include <cstdlib>
#include <cuda_runtime.h>
#include <unistd.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (cudaError_t error = (call)) {                                                          \
            fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error));                         \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

// It runs for milliseconds, so that the microseconds between an event and a kernel are under 2%.
__global__ void saxpy(float a, const float *x, float *y)
{
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = y[i];

    for (int round = 0; round < 20000; round++)
        sum = a * sum + x[i];
    y[i] = sum;
}

int main(int argc, char **argv)
{
    const int launches = argc > 1 ? atoi(argv[1]) : 1;
    const size_t items = 1 << 24, bytes = items * sizeof(float);
    float *host, *x, *y, milliseconds;
    cudaEvent_t start, end;

    CHECK(cudaMallocHost(&host, bytes));
    CHECK(cudaMalloc(&x, bytes));
    CHECK(cudaMalloc(&y, bytes));
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    // Loads the kernel before the attach, without launching it.
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, saxpy));
    ready_and_wait();

    CHECK(cudaMemcpy(x, host, bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(y, 0, bytes));
    CHECK(cudaEventRecord(start));
    for (int i = 0; i < launches; i++)
        saxpy<<<items / 256, 256>>>(0.5F, x, y);
    CHECK(cudaEventRecord(end));
    CHECK(cudaMemcpyAsync(host, y, bytes, cudaMemcpyDefault));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaEventElapsedTime(&milliseconds, start, end));
    printf("{\"launches\": %d, \"kernel_ns\": %.0f, \"bytes\": %zu}\n", launches,
           milliseconds * 1e6, bytes);
    ready_and_wait();
    sleep(1); // the direction of the last copy is read from the living process
    return 0;
}
