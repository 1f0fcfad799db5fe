// Lets Python call a Stan model on many points at once. A point at which Stan throws gives NaN, and a message.

#include "further.hpp"
#include "model.hpp"

#if __has_include("prior.hpp")  // a second program, which notes each term of the first one's prior
#define WITH_PRIOR
namespace prior_model_namespace {
std::vector<double> notes;
template <typename Number>
void note_(const Number& number, std::ostream*) {
  notes.push_back(stan::math::value_of(number));
}
// What has been added to the target since the last call. A difference of totals would lose digits.
template <bool, typename Number, typename Sum>
Number taken_lp(Number& jacobian, Sum& terms, std::ostream*) {
  Number taken = jacobian + terms.sum();
  jacobian = 0;
  terms = Sum();
  return taken;
}
}  // namespace prior_model_namespace
// Without virtual methods, only what is called here is compiled, which spares the gradient.
namespace stan::model {
template <typename>
struct plain_base {
  size_t num_params_r__;
  explicit plain_base(size_t count) : num_params_r__(count) {}
};
}  // namespace stan::model
#define model_base_crtp plain_base
#define final
#define USING_R  // leaves out what only one model may define
#define stan_model Prior
#include "prior.hpp"
#undef final
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {
using Model = const stan::model::model_base;
using Rows = Eigen::Map<Eigen::Matrix<double, -1, -1, Eigen::RowMajor>>;
stan::math::ChainableStack tape;
std::string said;

template <typename Function>
void each_row(long count, double* given, long length, double* found, long width, Function function) {
  Rows points(given, count, length), results(found, count, width);
  said.clear();
  for (long i = 0; i < count; ++i) {
    try {
      Eigen::VectorXd point = points.row(i), result = function(point);
      if (result.size() != width) throw std::length_error("the number of values varies");
      results.row(i) = result;
    } catch (const std::exception& error) {
      results.row(i).setConstant(NAN);
      said += std::to_string(i) + " " + error.what() + '\x1e';
    }
  }
}
}  // namespace

#define ROWS long count, double *given, long length, double *found, long width
#define EACH(...) each_row(count, given, length, found, width, [&](Eigen::VectorXd& point) -> Eigen::VectorXd __VA_ARGS__)

EXPORT const char* messages() { return said.c_str(); }

// Each line of `layout` has 1 for integers or 0, a name, and sizes. The values follow each other, first index fastest.
EXPORT const void* construct(const char* layout, double* reals, long real_count, int* ints, long int_count, int prior) {
  std::vector<std::string> names[2];
  std::vector<std::vector<size_t>> sizes[2];
  std::istringstream lines(layout);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    int whole;
    words >> whole;
    words >> names[whole].emplace_back();
    sizes[whole].emplace_back(std::istream_iterator<size_t>(words), std::istream_iterator<size_t>());
  }
  try {
    stan::io::array_var_context data(names[0], std::vector<double>(reals, reals + real_count), sizes[0], names[1],
                                     std::vector<int>(ints, ints + int_count), sizes[1]);
#ifdef WITH_PRIOR
    if (prior) return new Prior(data, 0);
#endif
    return &new_model(data, 0, nullptr);
  } catch (const std::exception& error) {
    said = error.what();
    return nullptr;
  }
}

EXPORT void destroy(Model* model) { delete model; }

// The name of each coordinate, and after an empty line the name and the sizes of each parameter, transformed ones too.
EXPORT const char* describe(Model* model) {
  std::vector<std::string> coordinates, names;
  std::vector<std::vector<size_t>> sizes;
  model->unconstrained_param_names(coordinates, false, false);
  model->get_param_names(names, true, false);
  model->get_dims(sizes, true, false);
  said.clear();
  for (auto& name : coordinates) said += name + " ";
  for (size_t i = 0; i < names.size(); ++i) {
    said += "\n" + names[i];
    for (auto size : sizes[i]) said += " " + std::to_string(size);
  }
  return said.c_str();
}

// These three keep every constant, also those that ~ lets a sampler drop.
EXPORT void evaluate(Model* model, ROWS) {
  EACH({ return Eigen::VectorXd::Constant(1, model->log_prob_jacobian(point, nullptr)); });
}

EXPORT void density(Model* model, ROWS) {
  EACH({ return Eigen::VectorXd::Constant(1, model->log_prob(point, nullptr)); });
}

EXPORT void gradient(Model* model, ROWS) {
  EACH({
    stan::math::nested_rev_autodiff scope;
    Eigen::Matrix<stan::math::var, -1, 1> x = point;
    stan::math::var total = model->log_prob_jacobian(x, nullptr);
    total.grad();
    Eigen::VectorXd both(width);
    both[0] = total.val();
    for (long i = 0; i < length; ++i) both[i + 1] = x[i].adj();
    return both;
  });
}

EXPORT void constrain(Model* model, ROWS, int transformed) {
  auto unused = stan::services::util::create_rng(0, 0);
  EACH({
    Eigen::VectorXd values;
    model->write_array(unused, point, values, transformed, false, nullptr);
    return values;
  });
}

EXPORT void unconstrain(Model* model, ROWS) {
  EACH({
    Eigen::VectorXd free;
    model->unconstrain_array(point, free, nullptr);
    return free;
  });
}

#ifdef WITH_PRIOR
EXPORT void destroy_prior(Prior* model) { delete model; }

// What the prior's program notes. With a width of zero, how many numbers that is.
EXPORT long noted(Prior* model, ROWS) {
  using prior_model_namespace::notes;
  EACH({
    notes.clear();
    (model->log_prob<false, true>)(point, nullptr);
    return Eigen::Map<Eigen::VectorXd>(notes.data(), width ? notes.size() : 0);
  });
  return notes.size();
}
#endif
