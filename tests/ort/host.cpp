// A host that knows only ONNX Runtime's C++ header. For each model it describes the session, makes
// up inputs, runs in every way that there is, and prints the outputs. It frees all that it makes.
#include <onnxruntime_cxx_api.h>

#include <fstream>
#include <future>
#include <iostream>
#include <sstream>
#include <thread>

using Names = std::vector<const char *>;
using Values = std::vector<Ort::Value>;

static Ort::AllocatorWithDefaultOptions allocator;

static Names pointers(const std::vector<std::string> &strings) {
  Names names;
  for (const auto &string : strings) names.push_back(string.c_str());
  return names;
}

static void describe(const Ort::TypeInfo &type) {
  std::cout << " kind " << type.GetONNXType();
  if (type.GetONNXType() == ONNX_TYPE_SEQUENCE)
    return describe(type.GetSequenceTypeInfo().GetSequenceElementType());
  if (type.GetONNXType() == ONNX_TYPE_MAP) return describe(type.GetMapTypeInfo().GetMapValueType());
  auto tensor = type.GetTensorTypeAndShapeInfo();
  std::cout << " type " << tensor.GetElementType();
  for (int64_t size : tensor.GetShape()) std::cout << ' ' << size;
}

static Ort::Value make_up(const Ort::TypeInfo &type, int64_t size) {
  if (type.GetONNXType() == ONNX_TYPE_SEQUENCE) {
    Values elements;
    for (int k = 0; k < 2; k++)
      elements.push_back(make_up(type.GetSequenceTypeInfo().GetSequenceElementType(), size + k));
    return Ort::Value::CreateSequence(elements);
  }
  auto info = type.GetTensorTypeAndShapeInfo();
  auto shape = info.GetShape();
  for (auto &extent : shape) extent = extent < 0 ? size : extent;
  auto dtype = info.GetElementType();
  auto value = Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), dtype);
  for (size_t k = 0; k < value.GetTensorTypeAndShapeInfo().GetElementCount(); k++) {
    if (dtype == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
      value.FillStringTensorElement(std::string(k % 40, 'w').append("!").c_str(), k);
    } else if (dtype == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) {
      value.GetTensorMutableData<int64_t>()[k] = k % 3 < 2;
    } else {
      value.GetTensorMutableData<float>()[k] = static_cast<float>(k % 7) / 4;
    }
  }
  return value;
}

static void print(std::ostream &out, const Ort::Value &value) {
  if (!value.IsTensor()) {
    for (size_t k = 0; k < value.GetCount(); k++) print(out, value.GetValue(k, allocator));
    return;
  }
  auto info = value.GetTensorTypeAndShapeInfo();
  for (int64_t size : info.GetShape()) out << " [" << size << ']';
  for (size_t k = 0; k < info.GetElementCount(); k++) {
    switch (info.GetElementType()) {
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING:
        out << ' ' << value.GetStringTensorElement(k);
        break;
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
        out << ' ' << value.GetTensorData<int64_t>()[k];
        break;
      default: out << ' ' << value.GetTensorData<float>()[k];
    }
  }
}

static std::string text(const Values &values) {
  std::ostringstream out;
  for (const auto &value : values) print(out, value);
  return out.str() + '\n';
}

struct Caller {
  Ort::Session &session;
  std::vector<std::string> input_strings = session.GetInputNames();
  std::vector<std::string> output_strings = session.GetOutputNames();
  Names inputs = pointers(input_strings), outputs = pointers(output_strings);

  Values feed(int64_t size) const {
    Values values;
    for (size_t k = 0; k < inputs.size(); k++)
      values.push_back(make_up(session.GetInputTypeInfo(k), size));
    return values;
  }

  Values run(int64_t size, const Ort::RunOptions &options = Ort::RunOptions{}) const {
    return session.Run(options, inputs.data(), feed(size).data(), inputs.size(), outputs.data(),
                       outputs.size());
  }

  Values run_with_binding(int64_t size) const {
    Ort::IoBinding binding(session);
    for (size_t k = 0; k < inputs.size(); k++)
      binding.BindInput(inputs[k], make_up(session.GetInputTypeInfo(k), size));
    auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    for (int k = 0; k < 2; k++) {
      for (const char *name : outputs) binding.BindOutput(name, cpu);
      session.Run(Ort::RunOptions{}, binding);
    }
    for (const auto &name : binding.GetOutputNames()) std::cout << ' ' << name;
    return binding.GetOutputValues();
  }

  Values run_async(int64_t size) const {
    Values given = feed(size), results(outputs.size());
    std::promise<bool> done;
    std::future<bool> future = done.get_future();
    Ort::RunOptions options;
    session.RunAsync(
        options, inputs.data(), given.data(), inputs.size(), outputs.data(), results.data(),
        outputs.size(),
        [](void *promise, OrtValue **, size_t, OrtStatusPtr status) {
          std::promise<bool>(std::move(*static_cast<std::promise<bool> *>(promise)))
              .set_value(Ort::Status(status).IsOK());
        },
        &done);
    std::cout << " async " << future.get();
    return results;
  }
};

static void crowd(const Caller &caller) {
  std::vector<std::future<std::string>> threads;
  for (int64_t size = 2; size < 6; size++)
    threads.push_back(std::async(std::launch::async, [&caller, size] {
      Values last;
      for (int k = 0; k < 10; k++) last = caller.run(size + k % 2);
      return text(last);
    }));
  for (auto &thread : threads) std::cout << thread.get();
}

static Values exercise(Ort::Session session) {
  Caller caller{session};
  for (size_t k = 0; k < caller.inputs.size(); k++) describe(session.GetInputTypeInfo(k));
  for (size_t k = 0; k < caller.outputs.size(); k++) describe(session.GetOutputTypeInfo(k));
  auto metadata = session.GetModelMetadata();
  std::cout << " graph:" << metadata.GetGraphNameAllocated(allocator).get() << " keys "
            << metadata.GetCustomMetadataMapKeysAllocated(allocator).size() << '\n';
  std::cout << text(caller.run(2)) << text(caller.run_with_binding(3)) << text(caller.run_async(4));
  crowd(caller);
  try {
    Ort::RunOptions options;
    caller.run(2, options.SetTerminate());
  } catch (const Ort::Exception &failure) {
    std::cout << "terminated " << failure.GetOrtErrorCode() << '\n';
  }
  return caller.run(5);  // These outlive the session.
}

int main(int argc, char **argv) {
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "host");
  env.DisableTelemetryEvents();
  std::cerr << Ort::GetBuildInfoString() << '\n';
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL).DisableMemPattern();
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  for (int k = 1; k < argc; k++) {
    std::ostringstream bytes;
    bytes << std::ifstream(argv[k], std::ios::binary).rdbuf();
    try {
      std::cout << text(exercise(
          k % 2 ? Ort::Session(env, argv[k], options)
                : Ort::Session(env, bytes.str().data(), bytes.str().size(), options.Clone())));
    } catch (const Ort::Exception &failure) {
      std::cout << "failed " << failure.GetOrtErrorCode() << '\n';
    }
  }
}
