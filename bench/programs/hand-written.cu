// The keyed workload in hand-written CUDA: a stable sort by actor, and then each actor runs its messages in order.
// State is f32 and arithmetic f64, as in JavaScript, so with -fmad=false the replies have the same bits.
//
// Arguments: actors, rows, a file of the keys and then the values, a file for the replies, and "lane" or "warp".
// For each line of input it runs the messages once more, writes the replies and prints the seconds from host to host.
#include <cub/device/device_radix_sort.cuh>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

typedef unsigned u32;

struct alignas(16) Sensor {
  u32 count;
  float mean, variance, peak;
};

constexpr u32 LANES = 256, WARP = 32, WHOLE_WARP = ~0u;

__device__ inline float observe(Sensor& sensor, float value) {
  double delta = (double)value - sensor.mean;
  double score = fabs(delta) / sqrt(sensor.variance + 1e-6);
  sensor.count++;
  sensor.mean += 0.05 * delta;
  sensor.variance = 0.95 * (sensor.variance + 0.05 * delta * delta);
  sensor.peak = fmaxf(sensor.peak, value);
  return score;
}

__global__ void number_rows(u32* order, u32 rows) {
  u32 i = blockIdx.x * LANES + threadIdx.x;
  if (i < rows) order[i] = i;
}

// The lane at the head of each run of equal keys takes the whole run.
__global__ void run_turns(Sensor* state, const u32* keys, const u32* order, const float* values, float* replies, u32 rows) {
  u32 i = blockIdx.x * LANES + threadIdx.x;
  if (i >= rows || (i && keys[i - 1] == keys[i])) return;
  u32 key = keys[i];
  Sensor sensor = state[key];
  for (; i < rows && keys[i] == key; i++) replies[order[i]] = observe(sensor, values[order[i]]);
  state[key] = sensor;
}

// For skewed keys: a warp takes each run, loads 32 arguments at once and steps through them together.
__global__ void run_turns_by_warp(Sensor* state, const u32* keys, const u32* order, const float* values, float* replies,
                                  u32 rows) {
  u32 i = blockIdx.x * (LANES / WARP) + threadIdx.x / WARP, lane = threadIdx.x % WARP;
  if (i >= rows || (i && keys[i - 1] == keys[i])) return;
  u32 key = keys[i];
  Sensor sensor = state[key];
  for (u32 loaded = WARP; loaded == WARP; i += WARP) {
    bool in_run = i + lane < rows && keys[i + lane] == key;
    u32 row = in_run ? order[i + lane] : 0;
    float value = values[row], reply = 0;
    loaded = __popc(__ballot_sync(WHOLE_WARP, in_run));
    for (u32 turn = 0; turn < loaded; turn++) {
      float score = observe(sensor, __shfl_sync(WHOLE_WARP, value, turn));
      if (turn == lane) reply = score;
    }
    if (in_run) replies[row] = reply;
  }
  if (lane == 0) state[key] = sensor;
}

void require(bool holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "%s\n", problem);
  exit(1);
}

void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

template <class T> T* on_device(size_t count) {
  T* memory;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return memory;
}

template <class T> T* pinned(size_t count) {
  T* memory;
  check(cudaMallocHost(&memory, count * sizeof(T)));
  return memory;
}

int main(int argc, char** argv) {
  require(argc == 6, "Arguments: actors, rows, input file, replies file, lane or warp.");
  const bool by_warp = strcmp(argv[5], "warp") == 0;
  const u32 actors = atoi(argv[1]), rows = atoi(argv[2]), groups = (rows + LANES - 1) / LANES;
  const size_t column_bytes = 4 * (size_t)rows;
  int bits = 1;
  while ((actors - 1) >> bits) bits++;

  u32* host_keys = pinned<u32>(rows);
  float *host_values = pinned<float>(rows), *host_replies = pinned<float>(rows);
  FILE* input = fopen(argv[3], "rb");
  require(input && fread(host_keys, 4, rows, input) == rows && fread(host_values, 4, rows, input) == rows,
          "The input could not be read.");
  fclose(input);

  u32 *keys = on_device<u32>(rows), *sorted_keys = on_device<u32>(rows);
  u32 *order = on_device<u32>(rows), *sorted_order = on_device<u32>(rows);
  float *values = on_device<float>(rows), *replies = on_device<float>(rows);
  Sensor* state = on_device<Sensor>(actors);
  size_t scratch_bytes = 0;
  auto sort = [&](void* scratch) {
    check(cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, sorted_keys, order, sorted_order, rows, 0, bits));
  };
  // Given no scratch memory, CUB only says how much it needs.
  sort(nullptr);
  char* scratch = on_device<char>(scratch_bytes);
  check(cudaMemset(state, 0, actors * sizeof(Sensor)));
  number_rows<<<groups, LANES>>>(order, rows);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  puts("ready");
  fflush(stdout);

  for (char line[8]; fgets(line, sizeof line, stdin);) {
    auto start = std::chrono::steady_clock::now();
    check(cudaMemcpyAsync(keys, host_keys, column_bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpyAsync(values, host_values, column_bytes, cudaMemcpyHostToDevice));
    sort(scratch);
    if (by_warp) run_turns_by_warp<<<groups * WARP, LANES>>>(state, sorted_keys, sorted_order, values, replies, rows);
    else run_turns<<<groups, LANES>>>(state, sorted_keys, sorted_order, values, replies, rows);
    check(cudaGetLastError());
    check(cudaMemcpyAsync(host_replies, replies, column_bytes, cudaMemcpyDeviceToHost));
    check(cudaStreamSynchronize(0));
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    FILE* output = fopen(argv[4], "wb");
    require(output && fwrite(host_replies, 4, rows, output) == rows && fclose(output) == 0,
            "The replies could not be written.");
    printf("%.9f\n", elapsed.count());
    fflush(stdout);
  }
}
