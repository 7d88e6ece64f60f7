// The compute layer's baselines: its kernels written again in CUDA C, and cuBLAS if WITH_CUBLAS is defined.
//
// Arguments: "black-scholes", "n-body" or "multiply", the size, a file of the input arrays and a file for the output.
// For each line of input it runs once on a zeroed output, writes that out and prints the seconds by the GPU's clock.
#ifdef WITH_CUBLAS
#include <cublas_v2.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

typedef unsigned u32;

constexpr u32 LANES = 256;
constexpr double RATE = 0.02, VOLATILITY = 0.3;
constexpr float SOFTENING = 1.0f / 128;

__device__ inline double normal(double x) {
  double k = 1 / (1 + 0.2316419 * fabs(x));
  double series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))));
  double tail = 0.3989422804014327 * exp(-0.5 * x * x) * series;
  return x > 0 ? 1 - tail : tail;
}

__global__ void price(u32 count, const double* spots, const double* strikes, const double* years, double* prices) {
  u32 i = blockIdx.x * LANES + threadIdx.x;
  if (i >= count) return;
  double spot = spots[i], strike = strikes[i], time = years[i], spread = VOLATILITY * sqrt(time);
  double d = (log(spot / strike) + (RATE + 0.5 * VOLATILITY * VOLATILITY) * time) / spread;
  prices[i] = spot * normal(d) - strike * exp(-RATE * time) * normal(d - spread);
}

__global__ void kick(u32 count, const float* xs, const float* ys, const float* zs, const float* masses, float* vx,
                     float* vy, float* vz, float dt) {
  u32 i = blockIdx.x * LANES + threadIdx.x;
  if (i >= count) return;
  float x = xs[i], y = ys[i], z = zs[i], ax = 0, ay = 0, az = 0;
  for (u32 j = 0; j < count; j++) {
    float dx = xs[j] - x, dy = ys[j] - y, dz = zs[j] - z;
    float squared = dx * dx + dy * dy + dz * dz + SOFTENING;
    float pull = masses[j] / (squared * sqrtf(squared));
    ax += dx * pull;
    ay += dy * pull;
    az += dz * pull;
  }
  vx[i] += ax * dt;
  vy[i] += ay * dt;
  vz[i] += az * dt;
}

void require(bool holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "%s\n", problem);
  exit(1);
}

void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

template <class T, class Launch>
void serve(char** files, size_t input_length, size_t output_length, Launch launch) {
  std::vector<T> host_input(input_length), host_output(output_length);
  FILE* file = fopen(files[0], "rb");
  require(file && fread(host_input.data(), sizeof(T), input_length, file) == input_length && fclose(file) == 0,
          "The input could not be read.");
  T *input, *output;
  check(cudaMalloc(&input, input_length * sizeof(T)));
  check(cudaMalloc(&output, output_length * sizeof(T)));
  check(cudaMemcpy(input, host_input.data(), input_length * sizeof(T), cudaMemcpyHostToDevice));
  cudaEvent_t start, end;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  puts("ready");
  fflush(stdout);

  for (char line[8]; fgets(line, sizeof line, stdin);) {
    check(cudaMemset(output, 0, output_length * sizeof(T)));
    check(cudaDeviceSynchronize());
    check(cudaEventRecord(start));
    launch(input, output);
    check(cudaEventRecord(end));
    check(cudaGetLastError());
    check(cudaEventSynchronize(end));
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, end));

    check(cudaMemcpy(host_output.data(), output, output_length * sizeof(T), cudaMemcpyDeviceToHost));
    file = fopen(files[1], "wb");
    require(file && fwrite(host_output.data(), sizeof(T), output_length, file) == output_length && fclose(file) == 0,
            "The output could not be written.");
    printf("%.9f\n", milliseconds / 1e3);
    fflush(stdout);
  }
}

int main(int argc, char** argv) {
  require(argc == 5, "Arguments: workload, size, input file, output file.");
  const std::string workload = argv[1];
  const size_t n = atoi(argv[2]);
  const u32 groups = (n + LANES - 1) / LANES;
  if (workload == "black-scholes") {
    serve<double>(argv + 3, 3 * n, n,
                  [=](double* in, double* out) { price<<<groups, LANES>>>(n, in, in + n, in + 2 * n, out); });
  } else if (workload == "n-body") {
    serve<float>(argv + 3, 4 * n, 3 * n, [=](float* in, float* out) {
      kick<<<groups, LANES>>>(n, in, in + n, in + 2 * n, in + 3 * n, out, out + n, out + 2 * n, 1);
    });
#ifdef WITH_CUBLAS
  } else if (workload == "multiply") {
    cublasHandle_t blas;
    // The default mode never rounds single precision to TF32, and unlike the pedantic one it keeps the fast kernels.
    require(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS &&
                cublasSetMathMode(blas, CUBLAS_DEFAULT_MATH) == CUBLAS_STATUS_SUCCESS,
            "cuBLAS could not start.");
    serve<float>(argv + 3, 2 * n * n, n * n, [=](float* in, float* out) {
      const float one = 1, zero = 0;
      // cuBLAS stores columns where the input stores rows, so B times A gives A times B.
      auto status = cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, in + n * n, n, in, n, &zero, out, n);
      require(status == CUBLAS_STATUS_SUCCESS, "cuBLAS could not multiply.");
    });
#endif
  } else {
    require(false, "There is no such workload.");
  }
}
