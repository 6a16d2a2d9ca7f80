// The shapes to time, read from the command line.
#pragma once

#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

constexpr int kGroupChannels = 128;  // channels that share one FP8 scale
constexpr int kMaxPes = 32;          // each needs a hardware queue, or its wait blocks a peer

struct Shape {
  int pes = 8;
  int hidden = 7168;
  int experts = 256;
  int topk = 8;
  int tokens = 0;  // on each PE

  __host__ __device__ int Groups() const { return (hidden + kGroupChannels - 1) / kGroupChannels; }

  // A receiver keeps one slot for every token of every sender.
  size_t Slots() const { return size_t{1} * pes * tokens; }

  // Experts lie in contiguous blocks; as in FlashInfer, the first PEs take the remainder.
  int FirstExpert(int pe) const { return pe * (experts / pes) + std::min(pe, experts % pes); }
  int LocalExperts(int pe) const { return FirstExpert(pe + 1) - FirstExpert(pe); }
  int Owner(int expert) const {
    int pe = 0;
    while (expert >= FirstExpert(pe + 1)) ++pe;
    return pe;
  }
};

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline int ParseCount(const std::string& flag, const std::string& text, int most) {
  int value = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 1 || value > most) {
    throw UsageError(flag + " takes 1 to " + std::to_string(most) + ", not \"" + text + "\"");
  }
  return value;
}

// Returns one shape for each entry of --tokens.
inline std::vector<Shape> ParseShapes(int argc, char** argv) {
  const option flags[] = {
      {"pes", required_argument, nullptr, 'p'},     {"hidden", required_argument, nullptr, 'h'},
      {"experts", required_argument, nullptr, 'e'}, {"topk", required_argument, nullptr, 'k'},
      {"tokens", required_argument, nullptr, 't'},  {},
  };
  const UsageError usage("the flags are --pes N --hidden N --experts N --topk N --tokens N,N,...");
  Shape shape;
  std::string token_counts = "1,16,128,4096";
  for (int flag; (flag = getopt_long(argc, argv, "", flags, nullptr)) != -1;) {
    switch (flag) {
      case 'p':
        shape.pes = ParseCount("--pes", optarg, kMaxPes);
        break;
      case 'h':
        shape.hidden = ParseCount("--hidden", optarg, 32768);
        break;
      case 'e':
        shape.experts = ParseCount("--experts", optarg, 4096);
        break;
      case 'k':
        shape.topk = ParseCount("--topk", optarg, 22);
        break;
      case 't':
        token_counts = optarg;
        break;
      default:
        throw usage;
    }
  }
  if (optind < argc || token_counts.empty()) throw usage;
  if (shape.hidden % 16 != 0) throw UsageError("--hidden must be a multiple of 16");
  if (shape.experts < std::max(shape.pes, shape.topk)) {
    throw UsageError("--experts must be at least --pes and --topk");
  }
  if ((shape.topk > 1 && shape.topk % 2 != 0) || shape.topk == 20) {
    throw UsageError("FlashInfer takes a --topk of 1, an even number up to 18, or 22");
  }

  std::vector<Shape> shapes;
  std::istringstream list(token_counts);
  for (std::string count; std::getline(list, count, ',');) {
    shape.tokens = ParseCount("--tokens", count, 65536);
    shapes.push_back(shape);
  }
  return shapes;
}
