// The entry point. It gives a session's options one domain of custom ops for each op library that
// they name, in the entries "opsmith.library.0", "opsmith.library.1" and so on.
#include <charconv>
#include <list>
#include <map>
#include <mutex>

#include "core/registry.h"
#include "hosts/onnxruntime/kernel.h"
#include "hosts/onnxruntime/shapes.h"

namespace opsmith::ort {
namespace {

class CustomOp : public OrtCustomOp {
 public:
  CustomOp(const Api& api, const Op& op, OpsmithDevice device)
      : OrtCustomOp{}, api_(api), signature_(op), device_(device) {
    version = kApiVersion;
    GetName = [](const OrtCustomOp* self) { return of(self).signature_.op.entry().name; };
    GetExecutionProviderType = [](const OrtCustomOp* self) {
      return of(self).device_ == kOpsmithCuda ? "CUDAExecutionProvider" : "CPUExecutionProvider";
    };
    GetInputMemoryType = [](const OrtCustomOp*, std::size_t) { return OrtMemTypeDefault; };
    describe<&Signature::inputs>(GetInputTypeCount, GetInputType, GetInputCharacteristic,
                                 GetVariadicInputMinArity, GetVariadicInputHomogeneity);
    describe<&Signature::outputs>(GetOutputTypeCount, GetOutputType, GetOutputCharacteristic,
                                  GetVariadicOutputMinArity, GetVariadicOutputHomogeneity);
    // ONNX Runtime drops the status of this one, but turns an exception into the session's error.
    InferOutputShapeFn = [](const OrtCustomOp* self, OrtShapeInferContext* context) -> OrtStatus* {
      infer_shapes(of(self).api_, of(self).signature_, context);
      return nullptr;
    };
    CreateKernelV2 = [](const OrtCustomOp* self, const OrtApi* table, const OrtKernelInfo* info,
                        void** kernel) {
      const CustomOp& custom = of(self);
      return guarded(*table, [&] {
        *kernel = new Kernel(custom.api_, custom.signature_, custom.device_, info);
      });
    };
    KernelComputeV2 = [](void* self, OrtKernelContext* context) {
      const auto& kernel = *static_cast<const Kernel*>(self);
      return guarded(kernel.api().table(), [&] { kernel.compute(context); });
    };
    KernelDestroy = [](void* self) { delete static_cast<Kernel*>(self); };
    if (op.view_source() == 0 && !op.inputs()[0].duplicable) share_first_input();
  }

 private:
  static const CustomOp& of(const OrtCustomOp* self) { return *static_cast<const CustomOp*>(self); }

  template <Parameters Signature::*kSide>
  static void describe(auto& count, auto& type, auto& kind, auto& least, auto& homogeneous) {
    static constexpr auto kOf = [](const OrtCustomOp* self) -> const Parameters& {
      return of(self).signature_.*kSide;
    };
    count = [](const OrtCustomOp* self) { return kOf(self).items.size(); };
    type = [](const OrtCustomOp* self, std::size_t i) { return kOf(self).items[i].type; };
    kind = [](const OrtCustomOp* self, std::size_t i) { return kOf(self).items[i].kind; };
    least = [](const OrtCustomOp* self) { return kOf(self).least; };
    homogeneous = [](const OrtCustomOp* self) { return static_cast<int>(kOf(self).homogeneous); };
  }

  // Lets ONNX Runtime give the output the very memory of that input.
  void share_first_input() {
    GetAliasMap = [](int** inputs, int** outputs) -> std::size_t {
      static int first = 0;
      *inputs = *outputs = &first;
      return 1;
    };
    ReleaseAliasMap = [](int*, int*) {};
  }

  Api api_;
  Signature signature_;
  OpsmithDevice device_;
};

struct Domain {
  std::string name;
  OrtCustomOpDomain* handle = nullptr;
  std::list<CustomOp> ops;
};

// A domain has its library's own name. In the registry, two builds of one library need two.
void fill(Domain& domain, const Api& api, const std::filesystem::path& path) {
  static int loaded = 0;
  Registry& registry = Registry::global();
  const std::string prefix = registry.load(path, cat("onnx", loaded++)) + ".";
  std::vector<const Op*> ops;
  for (const std::string& type : registry.types()) {
    if (type.starts_with(prefix)) ops.push_back(&registry.get(type));
  }
  enforce(!ops.empty(), path.string(), " has no ops");
  const std::string name = ops[0]->entry().library;
  // The formulas of other libraries call its ops by this name.
  if (name == kBuiltinLibrary) registry.load(path);

  OrtCustomOpDomain* handle = nullptr;
  api.check(api->CreateCustomOpDomain(name.c_str(), &handle));
  for (const Op* op : ops) {
    if (std::ranges::find(ops, op, &Op::grad) != ops.end()) continue;
    for (const OpsmithDevice device : {kOpsmithCpu, kOpsmithCuda}) {
      if (op->kernels(device).empty() || (device == kOpsmithCuda && !cuda::is_built())) continue;
      api.check(api->CustomOpDomain_Add(handle, &domain.ops.emplace_back(api, *op, device)));
    }
  }
  domain.name = name;
  domain.handle = handle;
}

// Kept for the life of the process, since any session may still use it.
const Domain& domain_of(const Api& api, const std::filesystem::path& path) {
  static std::mutex mutex;
  static auto* const domains = new std::map<std::pair<const OrtApi*, std::string>, Domain>;
  const std::lock_guard lock(mutex);
  Domain& domain = (*domains)[{&api.table(), std::filesystem::weakly_canonical(path)}];
  if (domain.handle == nullptr) fill(domain, api, path);
  return domain;
}

// It may be called again, once more libraries have been named.
void add_domains(const Api& api, OrtSessionOptions* options) {
  const auto entry = [&](const std::string& key) {
    return api.text([&](char* data, std::size_t* size) {
      return api->GetSessionConfigEntry(options, key.c_str(), data, size);
    });
  };
  enforce(entry("opsmith.library.0").has_value(),
          "opsmith: first set the session config entry opsmith.library.0 to the path of a "
          "libops.so, or from Python call lib.onnxruntime.register(options)");
  for (int i = 0; const auto path = entry(cat("opsmith.library.", i)); ++i) {
    const Domain& domain = domain_of(api, *path);
    const std::string key = "opsmith.domain." + domain.name;
    if (const auto earlier = entry(key)) {
      enforce(&domain_of(api, *earlier) == &domain, "opsmith: a session cannot have two libraries ",
              "named '", domain.name, "': ", *earlier, " and ", *path);
      continue;
    }
    api.check(api->AddCustomOpDomain(options, domain.handle));
    api.check(api->AddSessionConfigEntry(options, key.c_str(), path->c_str()));
  }
}

}  // namespace
}  // namespace opsmith::ort

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  using namespace opsmith;
  return ort::guarded(*base->GetApi(1), [&] {
    const std::string_view version = base->GetVersionString();
    const OrtApi* table = base->GetApi(ort::kApiVersion);
    enforce(table != nullptr, "opsmith needs ONNX Runtime 1.", ort::kApiVersion,
            " or later, but this is ", version);
    int release = 0;
    std::from_chars(version.data() + version.find('.') + 1, version.data() + version.size(),
                    release);
    ort::add_domains(ort::Api(*table, release), options);
  });
}
