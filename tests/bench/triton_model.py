"""The model that triton.py gives Triton's Python back end: PyTorch's adaptive average."""

import json

import torch
import triton_python_backend_utils as backend


class TritonPythonModel:
    def execute(self, requests):
        return [self.pool(request) for request in requests]

    @torch.inference_mode()
    def pool(self, request):
        x = torch.from_numpy(backend.get_input_tensor_by_name(request, "input").as_numpy())
        size = json.loads(request.parameters())["output_size"]
        y = torch.nn.functional.adaptive_avg_pool2d(x, size)
        return backend.InferenceResponse([backend.Tensor("output", y.numpy())])
