// Small libtorch programs, in one shared library so that the tests compile libtorch's headers once.
// The tests read the names of the groups from this file.
#include <ATen/CPUGeneratorImpl.h>
#include <torch/script.h>
#include <torch/torch.h>

#include <cstdio>
#include <map>
#include <sstream>
#include <thread>

namespace nn = torch::nn;
using torch::Tensor;

// Initialised before the loader is.
static const torch::Device device(torch::cuda::is_available() ? torch::kCUDA : torch::kCPU);

static std::map<std::string, void (*)()> scenarios;
#define SCENARIO(name)                                            \
  static void name##_();                                          \
  static const bool name##_added = (scenarios[#name] = &name##_); \
  static void name##_()
#define WORKS(name) SCENARIO(name)         // and prints the same on both devices
#define FAULTS(kind, name) SCENARIO(name)  // on CUDA; going past it prints the CPU's numbers

static Tensor gpu(at::IntArrayRef sizes) { return torch::randn(sizes, device); }
static Tensor host(at::IntArrayRef sizes) { return torch::randn(sizes); }
static Tensor two() { return torch::tensor(2.0); }
static Tensor rows() { return torch::tensor({2, 0}); }

static void show(const Tensor& values) {
  const auto flat = values.detach().flatten().to(torch::kDouble).cpu();
  std::printf("%.4f %.4f\n", flat.sum().item<double>(), flat[-1].item<double>());
}

static void show_placed(const Tensor& values) {
  TORCH_CHECK(values.device().type() == device.type(), "the result is on ", values.device());
  show(values);
}

template <class Model, class Loss>
static void train(Model& model, torch::optim::Optimizer&& optimizer, Loss loss_of) {
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    const Tensor loss = loss_of();
    loss.backward();
    nn::utils::clip_grad_norm_(model->parameters(), 1.0);
    optimizer.step();
    show_placed(loss);
  }
}

WORKS(convolutions) {
  nn::Sequential net(nn::Conv2d(1, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Dropout2d(0.2), nn::ConvTranspose2d(4, 2, 2), nn::GroupNorm(1, 2),
                     nn::AdaptiveAvgPool2d(2), nn::Flatten(), nn::Dropout(0.3), nn::Linear(8, 3));
  net->to(device);
  const Tensor images = gpu({4, 1, 8, 8}), labels = torch::randint(3, {4}, device).to(torch::kLong);
  train(net, torch::optim::Adam(net->parameters()),
        [&] { return nn::functional::cross_entropy(net->forward(images), labels); });
  net->eval();
  show_placed(net->forward(images));
}

WORKS(recurrent_layers) {
  nn::Embedding table(9, 4);
  nn::LSTM lstm(nn::LSTMOptions(4, 5).num_layers(2).dropout(0.1));
  nn::GRU gru(5, 3);
  nn::LSTMCell cell(3, 2);
  nn::ModuleList all(table, lstm, gru, cell);
  all->to(device);
  const Tensor words = torch::randint(9, {6, 2}, torch::kLong).to(device);
  train(all, torch::optim::SGD(all->parameters(), torch::optim::SGDOptions(0.1).momentum(0.9)),
        [&] {
          const Tensor states = std::get<0>(gru(std::get<0>(lstm(table(words)))));
          return std::get<0>(cell(states[-1])).pow(2).mean();
        });
  const auto packed = nn::utils::rnn::pack_padded_sequence(table(words), torch::tensor({6, 3}));
  show_placed(std::get<0>(lstm->forward_with_packed_input(packed)).data());
}

WORKS(attention) {
  nn::TransformerEncoderLayer layer(nn::TransformerEncoderLayerOptions(8, 2).dim_feedforward(8));
  layer->to(device);
  const Tensor words = gpu({5, 2, 8}), heads = gpu({1, 2, 4, 8});
  train(layer, torch::optim::AdamW(layer->parameters()),
        [&] { return torch::smooth_l1_loss(layer(words), words); });
  show_placed(torch::scaled_dot_product_attention(heads, heads, heads, {}, 0.0, true));
}

WORKS(factories) {
  for (const Tensor& made :
       {torch::arange(5, device), torch::eye(3, device), torch::linspace(0, 1, 7, device),
        torch::tensor({1.5, 2.5}, device), torch::full({2}, 3.0, device),
        torch::randperm(6, device), torch::rand_like(gpu({3})), gpu({2}).new_ones({4}),
        torch::tril_indices(3, 3, 0, device), torch::multinomial(torch::ones({5}, device), 2),
        gpu({3}).to(torch::kHalf)}) {
    show_placed(made);
  }
}

WORKS(views_share_memory) {
  Tensor base = torch::zeros({3, 4}, device);
  base[1].add_(1);
  base.t().slice(0, 1, 3).mul_(5);
  base.view({-1}).index_put_({torch::indexing::Slice(0, 2)}, 7);
  base.unfold(1, 2, 2).select(2, 0).sub_(1);
  show_placed(base);
  Tensor out = torch::empty({0}, device), alias = out.view({0});
  torch::add_out(out, base, base);
  show_placed(out);
  show_placed(out.resize_({40}).narrow(0, 0, 12));
  alias.set_(base.storage(), 4, {4}, {1}).fill_(2);
  show_placed(base);
  show_placed(torch::fft::rfft(base).conj().mul(2).abs());
  show_placed(base.masked_select(base > 1));
}

struct Twice : nn::Cloneable<Twice> {
  Twice() { reset(); }
  void reset() override { layer = register_module("layer", nn::Linear(3, 3)); }
  nn::Linear layer{nullptr};
};

WORKS(saving_and_cloning) {
  auto net = std::make_shared<Twice>(), loaded = std::make_shared<Twice>();
  net->to(device);
  std::stringstream file;
  torch::save(net, file);
  torch::load(loaded, file);
  show_placed(loaded->layer(gpu({2, 3})));
  show_placed(std::dynamic_pointer_cast<Twice>(net->clone())->layer(gpu({2, 3})));
}

WORKS(torchscript) {
  torch::jit::Module module("Scale");
  module.register_parameter("weight", host({3}), false);
  module.define("def forward(self, x):\n  return torch.relu(x * self.weight) + 1\n");
  module.to(device);
  for (int call = 0; call < 4; ++call) show_placed(module.forward({gpu({3})}).toTensor());
}

WORKS(printing) { std::cout << torch::arange(4, device).view({2, 2}) << std::endl; }

WORKS(loading_and_threads) {
  auto data = torch::data::datasets::TensorDataset(host({6, 2}));
  auto loader = torch::data::make_data_loader(
      data.map(torch::data::transforms::Stack<torch::data::TensorExample>()),
      torch::data::DataLoaderOptions(2).workers(2));
  for (auto& batch : *loader) show_placed(batch.data.to(device, true, false) + 1);
  std::thread([] {
    const c10::InferenceMode inference;
    show(gpu({3}).relu_().to(torch::kCPU, true));
  }).join();
}

WORKS(what_cuda_lets_mix) {
  show_placed(gpu({3}) * two());
  show_placed(two() - gpu({3}));
  show_placed(gpu({3}).index({rows()}));
  show_placed(gpu({3}).index({host({3}) < 9}));
  show_placed(gpu({3}).index_put_({rows()}, two()));
  show_placed(torch::where(gpu({3}) > 0, two(), two()));
  show_placed(gpu({3}).masked_fill(gpu({3}) > 0, two()));
  show_placed(gpu({3}).copy_(host({3})));
  show(host({3}).copy_(gpu({3})));
}

FAULTS(MIXED_DEVICES, sum_with_a_vector) { show(gpu({3}) + host({3})); }
FAULTS(MIXED_DEVICES, gpu_scalar_in_cpu_vector) { show(host({3}).add_(two().to(device))); }
FAULTS(MIXED_DEVICES, cpu_scalar_is_written) { show(two().add_(gpu({3}).sum())); }
FAULTS(MIXED_DEVICES, clamp_to_cpu_scalar) { show(gpu({3}).clamp(two(), {})); }
FAULTS(MIXED_DEVICES, cat) { show(torch::cat({gpu({3}), host({3})})); }
FAULTS(MIXED_DEVICES, stack) { show(torch::stack({two(), gpu({3}).sum()})); }
FAULTS(MIXED_DEVICES, gpu_index) { show(host({3}).index({rows().to(device)})); }
FAULTS(MIXED_DEVICES, cpu_mask) { show(gpu({3}).masked_fill(host({3}) > 0, 1)); }
FAULTS(MIXED_DEVICES, embedding) { show(torch::embedding(gpu({3, 2}), rows())); }
FAULTS(MIXED_DEVICES, cpu_labels) { show(torch::nll_loss(gpu({2, 3}), rows())); }
FAULTS(MIXED_DEVICES, lstm_left_behind) { show(std::get<0>(nn::LSTM(2, 2)(gpu({3, 1, 2})))); }
FAULTS(MIXED_DEVICES, cpu_generator) {
  show(torch::randn({3}, at::detail::createCPUGenerator(1), device));
}
FAULTS(MIXED_DEVICES, training_layers_left_behind) {
  nn::Sequential net(nn::Conv1d(2, 2, 1), nn::BatchNorm1d(2), nn::Linear(3, 1));
  const Tensor batch = gpu({4, 2, 3});
  train(net, torch::optim::SGD(net->parameters(), 0.1),
        [&] { return net->forward(batch).pow(2).mean(); });
  net->eval();
  show(net->forward(batch));
}
FAULTS(NEEDS_CPU, accessor) {
  const Tensor values = gpu({3});
  values.accessor<float, 1>()[1] += 5;
  show(values);
}

SCENARIO(names_cuda) { show(host({3}).to(torch::kCUDA) * 2); }
SCENARIO(pins_memory) { show(host({3}).pin_memory()); }
SCENARIO(names_second_gpu) { show(host({3}).to(torch::Device("cuda:1")) * 2); }
SCENARIO(mixes_gpus) { show(host({3}).to(torch::Device("cuda:1")) * gpu({3})); }
SCENARIO(counts_gpus) { std::printf("%d\n", static_cast<int>(torch::cuda::device_count())); }
SCENARIO(sparse) { show(gpu({3}).to_sparse().to_dense()); }
SCENARIO(null_pointer) { *static_cast<volatile int*>(nullptr) = 1; }
SCENARIO(seeds_itself) {
  torch::manual_seed(7);
  show(gpu({3}));
  torch::manual_seed(7);
  show(host({3}));
}

extern "C" void scenario(const char* name) { scenarios.at(name)(); }

// For projects that compile in a moment, because they need none of libtorch's headers.
extern "C" void predict(bool moves_model, bool moves_batch) {
  nn::Linear model(3, 2);
  if (moves_model) model->to(device);
  Tensor batch = host({4, 3});
  if (moves_batch) batch = batch.to(device);
  std::cout << model(batch).to(device) << std::endl;
}
