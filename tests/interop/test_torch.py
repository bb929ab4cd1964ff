import subprocess
import sys

import numpy as np
import pytest

import texels as tx
from texels.runtime._launches import recording

torch = pytest.importorskip("torch")


def leaves(device, shape, count, ndim, dtype=torch.float64):
    torch.manual_seed(0)
    values = torch.randn(shape, dtype=dtype, device=device, requires_grad=True)
    points = 6 * torch.rand(count, ndim, dtype=torch.float64, device=device) - 1
    return values, points.requires_grad_()


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((4, 5, 2), torch.float64, {"ndim": 2, "address": ["wrap", "border"], "fill": 3.0}),
        (
            (4, 5),
            torch.complex128,
            {"ndim": 2, "filter": "cubic", "origin": 1, "spacing": (0.5, -2)},
        ),
        ((3, 17), torch.float64, {"ndim": 1, "axes": [np.array([0, 1, 4])]}),
    ],
)
def test_gradcheck(device, shape, dtype, options):
    inputs = leaves(device, shape, 5, options["ndim"], dtype)
    assert torch.autograd.gradcheck(
        lambda v, p: tx.Texture(v, **options).sample(p), inputs, nondet_tol=1e-12
    )


def test_opcheck(device):
    from texels.interop.torch._autograd import operators

    values, points = leaves(device, (4, 5, 2), 5, 2)
    results = torch.library.opcheck(torch.ops.texels.sample, (values, points, '{"ndim": 2}'))
    assert set(results.values()) == {"SUCCESS"}
    arguments = values.detach(), points.detach(), torch.ones_like(points), '{"ndim": 2}'
    results = torch.library.opcheck(operators.gradients, (*arguments, False, True))
    assert set(results.values()) == {"SUCCESS"}


def line(values, points):
    return tx.Texture(values).sample(points)


def by_hand(values, points):
    cell = points.detach().floor()
    left, right = (values.gather(0, cell.long().flatten() + k).view(cell.shape) for k in (0, 1))
    return torch.lerp(left, right, points - cell)


def slopes(f, which):
    return torch.func.grad(lambda v, p: f(v, p).square().sum(), which)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda v, p: slopes(f, (0, 1))(v[0], p[0]),
        lambda f: torch.vmap(f),
        lambda f: lambda v, p: torch.vmap(f, (None, 1))(v[0], p),
        lambda f: lambda v, p: torch.vmap(torch.vmap(slopes(f, 1), (None, 0)), (None, 0))(v[0], p),
        lambda f: lambda v, p: torch.vmap(slopes(f, (0, 1)), (None, 0))(v[0], p),
        lambda f: lambda v, p: torch.vmap(slopes(f, 0), (0, None))(v, p[0]),
        lambda f: lambda v, p: torch.func.jacrev(f, (0, 1))(v[0], p[0]),
        lambda f: lambda v, p: torch.func.jacfwd(f, (0, 1))(v[0], p[0]),
        lambda f: lambda v, p: torch.func.jacfwd(slopes(f, (0, 1)), (0, 1))(v[0], p[0]),
        lambda f: (
            lambda v, p: torch.vmap(torch.vmap(slopes(f, (0, 1)), (None, 0)), (0, None))(v, p)
        ),
        lambda f: lambda v, p: torch.vmap(torch.vmap(slopes(f, 1), (0, None)), (None, 0))(v, p),
    ],
)
def test_under_each_transform_of_torch_func(device, transform):
    torch.manual_seed(0)
    inputs = torch.rand(3, 6, device=device), 5 * torch.rand(3, 4, device=device)
    torch.testing.assert_close(transform(line)(*inputs), transform(by_hand)(*inputs))


SMOOTH = [
    ((5, 6, 2), torch.float64, {"ndim": 2, "filter": "bspline", "address": ["wrap", "border"]}),
    ((4, 5), torch.complex128, {"ndim": 2, "filter": "cubic", "spacing": (1.5, -2), "origin": 1}),
    ((3, 4), torch.float64, {"ndim": 2, "address": "border", "fill": 3.0}),
]


@pytest.mark.parametrize(("shape", "dtype", "options"), SMOOTH)
@pytest.mark.parametrize("method", ["sample", "gradient", "splat"])
def test_every_method_has_derivatives_in_both_modes_and_twice(
    device, method, shape, dtype, options
):
    values, points = leaves(device, shape, 6, 2, dtype)
    if method == "splat":
        texture = tx.Texture(values, **options)
        function, inputs = texture.splat, (points, texture.sample(points).detach().requires_grad_())
    else:
        inputs = values, points

        def function(v, p):
            return getattr(tx.Texture(v, **options), method)(p)

    checks = {"nondet_tol": 1e-12, "fast_mode": True}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, **checks)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, **checks)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_grid_sample_has_second_derivatives(device, layout):
    input, grid = leaves(device, (2, 2, 4, 5), 12, 2)
    input = input.detach().to(memory_format=layout).requires_grad_()
    grid = (grid.detach().view(2, 2, 3, 2) / 2 - 1).requires_grad_()
    assert torch.autograd.gradgradcheck(
        tx.grid_sample, (input, grid), nondet_tol=1e-12, fast_mode=True
    )


@tx.kernel
def lookup(i, texture, out):
    out[i] = texture.at(0.5)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lookup[1](tx.Texture(x), np.zeros(1)),
        lambda x: lookup[1](tx.Texture([1.0, 2.0]), x),
        lambda x: tx.Texture(np.ones(4), axes=[x]),
        lambda x: tx.Texture(np.ones(4), origin=x[0]),
        lambda x: tx.map_coordinates(x, [[0.5]]),
        lambda x: tx.map_coordinates(np.ones(4), [[0.5]], cval=x[0]),
        lambda x: tx.fluid.move_tracers(x.view(2, 2), np.ones((3, 3, 2)), 1.0),
        lambda x: tx.fluid.move_tracers(np.ones((1, 2)), np.ones((3, 3, 2)), x[0]),
        lambda x: tx.bits.pack(x, "f32"),
        lambda x: tx.modem.qam(4).llr(x + 0j, 0.1),
        lambda x: tx.modem.qam(4).llr([1j], x[1]),
    ],
)
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_call_that_gives_no_derivative_says_so(call, mode):
    forward = torch.autograd.forward_ad
    with forward.dual_level():
        x = torch.arange(4.0)
        x = x.requires_grad_() if mode == "reverse" else forward.make_dual(x, torch.ones(4))
        with pytest.raises((TypeError, ValueError), match=r"gradient|must be"):
            call(x)


WITHOUT_PRIVATE_NAMES = """
import torch
hidden = {n: getattr(torch._C, n) for n in ["_are_functorch_transforms_active", "_len_torch_dispatch_stack"]}
for name in hidden:
    delattr(torch._C, name)
import texels as tx, texels.interop.torch
for name, function in hidden.items():  # torch needs them itself.
    setattr(torch._C, name, function)
values, point = torch.tensor([1.0, 4.0]), torch.tensor(0.5, requires_grad=True)
tx.Texture(values).sample(point).backward()
print(point.grad.item(), torch.func.grad(lambda v: tx.Texture(v).sample(point))(values).tolist())
"""


def test_sampling_works_without_torchs_private_names():
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_PRIVATE_NAMES], text=True)
    assert output.strip() == "3.0 [0.5, 0.5]"


@pytest.mark.parametrize("filter", ["linear", "cubic"])
def test_gradients_of_narrow_types_and_from_another_device(device, filter):
    def gradients(dtype, home):
        values = torch.arange(3, dtype=dtype, device=home).square().requires_grad_()
        points = torch.tensor([0.25, 1.5], dtype=dtype, device=device, requires_grad=True)
        found = tx.Texture(values, filter=filter, address="extrapolate").sample(points)
        return torch.autograd.grad(found.sum(), [values, points])

    expected = gradients(torch.float64, device)
    for dtype, home in (torch.float16, device), (torch.float64, "cpu"):
        found = gradients(dtype, home)
        torch.testing.assert_close(found, expected, check_dtype=False, check_device=False)


@pytest.mark.parametrize("skipped", [0, 1])
def test_later_calls_which_take_a_shorter_way_give_the_same(device, skipped):
    """With one number skipped, the tensors are not aligned."""
    for seed in range(3):
        torch.manual_seed(seed)
        values, points = (torch.rand(n, device=device)[skipped:].requires_grad_() for n in (9, 21))
        results = [f(values, 7 * points) for f in (line, by_hand)]
        torch.testing.assert_close(*results)
        for inputs in [values], [points], [values, points]:
            found = [torch.autograd.grad(y.sum(), inputs, retain_graph=True) for y in results]
            torch.testing.assert_close(*found)


def test_a_cuda_graph_replays_both_passes(cupy):
    values, points = leaves("cuda", (4, 5, 2), 50, 2)

    def gradients():
        found = tx.Texture(values, 2).sample(points).square().sum()
        return torch.autograd.grad(found, [values, points])

    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        gradients()
    with torch.cuda.graph(graph, stream=side):
        replayed = gradients()
    with torch.no_grad():
        values *= 3
        points += 0.5
    graph.replay()
    torch.testing.assert_close(replayed, gradients())


COMPILED = """
import sys, torch, texels as tx
values, points = (torch.rand(shape, device=sys.argv[1], requires_grad=True) for shape in [(4, 5, 2), (9, 2)])

def loss(v, p):
    return tx.Texture(v, ndim=2, address="wrap", spacing=(0.5, 2.0)).sample(2 * p).square().sum()

def check(f):
    whole = torch.compile(f, fullgraph=True, backend="aot_eager")
    found = torch.autograd.grad(whole(values, points), [values, points])
    torch.testing.assert_close(found, torch.autograd.grad(f(values, points), [values, points]))

check(loss)
kept = tx.Texture(values, 2)
check(lambda v, p: kept.sample(p).sum())
check(lambda v, p: tx.grid_sample(v[None], p[None, None], "bicubic").sum())
check(lambda v, p: tx.Texture(v, 2).sample(p.detach()).sum() + p.sum())

sized = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
for n in range(3, 15):  # more sizes than torch would compile
    grid = torch.rand(n, n + 20, 2, device=values.device)
    torch.testing.assert_close(sized(grid, points), loss(grid, points))

for f in torch.func.grad(loss), lambda v, p: tx.map_coordinates(v[..., 0], p.T, order=1):
    inputs = values.detach(), points.detach()
    torch.testing.assert_close(torch.compile(f, backend="aot_eager")(*inputs), f(*inputs))
print("same")
"""


def test_torch_compile_takes_it_whole_even_as_the_first_call(device):
    assert subprocess.check_output([sys.executable, "-c", COMPILED, device]).strip() == b"same"


def test_a_parameter_is_fitted_through_one_texture(device):
    values = torch.nn.Parameter(torch.zeros(6, device=device))
    texture, points = tx.Texture(values, filter="cubic"), torch.linspace(0, 5, 11, device=device)
    optimiser = torch.optim.SGD([values], 0.2)
    for _ in range(60):
        optimiser.zero_grad()
        (texture.sample(points) - 3).square().sum().backward()
        optimiser.step()
    with torch.no_grad():
        assert texture.sample([2.2]).item() == pytest.approx(3, abs=1e-3)


def test_points_alone_through_a_numpy_texture(device):
    point = torch.tensor([0.5], device=device, requires_grad=True)
    tx.Texture(np.float32([1, 4])).sample(point).backward()
    assert point.grad.item() == 3


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "shape"),
    [("bilinear", (3, 1, 5)), ("nearest", (4, 5)), ("bicubic", (6, 5)), ("bilinear", (3, 2, 4))],
)
def test_grid_sample_equals_torch(device, mode, shape, padding, align_corners):
    torch.manual_seed(0)
    input = torch.randn(2, 2, *shape, dtype=torch.float64, device=device, requires_grad=True)
    grid = (
        5 * torch.rand(2, *[7] * len(shape), len(shape), dtype=torch.float64, device=device) - 2.5
    )
    grid = ((grid * 4).round() / 4 if mode == "nearest" else grid).requires_grad_()
    results = []
    for function in tx.grid_sample, torch.nn.functional.grid_sample:
        found = function(input, grid, mode, padding, align_corners)
        results.append((found, torch.autograd.grad(found.sin().sum(), [input, grid])))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "reflection"])
@pytest.mark.parametrize(("mode", "side"), [("nearest", 50), ("bilinear", 100)])
def test_grid_sample_breaks_ties_as_torch_does(device, mode, side, padding, align_corners, dtype):
    """Halving an image puts every point between two texels, and the identity puts it on one."""
    torch.manual_seed(0)
    input, results = torch.rand(1, 1, 100, 100, dtype=dtype, device=device), []
    identity = torch.eye(2, 3, dtype=dtype, device=device)[None]
    grid = torch.nn.functional.affine_grid(identity, (1, 1, side, side), align_corners)
    for function in tx.grid_sample, torch.nn.functional.grid_sample:
        with torch.backends.cudnn.flags(enabled=False):
            found = function(input, grid.requires_grad_(), mode, padding, align_corners)
        results.append((found, torch.autograd.grad(found.sum(), grid)[0][:, 1:-1, 1:-1]))
    torch.testing.assert_close(*results, atol=1e-3, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_a_tracer_records_the_operator_and_not_its_result():
    from torch.fx.experimental.proxy_tensor import make_fx

    inputs = torch.rand(5), torch.rand(3)
    tracers = [make_fx(line, tracing_mode=mode) for mode in ("real", "symbolic")]
    if hasattr(torch.jit, "trace"):
        tracers.append(lambda *examples: torch.jit.trace(line, examples))
    for traced in (trace(*inputs) for trace in tracers):
        torch.testing.assert_close(traced(2 * inputs[0], inputs[1]), 2 * line(*inputs))


def test_grid_sample_wraps_and_is_cubic_in_3d(device):
    """Against torch on a tiled plane, of which the volume is a stack."""
    plane, grid = (
        torch.rand(1, 1, 4, 5, device=device),
        torch.rand(1, 6, 6, 2, device=device) * 4 - 2,
    )
    expected = torch.nn.functional.grid_sample(
        plane.tile(5, 5), grid / 5, "bicubic", align_corners=False
    )
    volume, deep = (
        plane[:, :, None].expand(1, 1, 4, 4, 5),
        torch.cat([grid, grid[..., :1]], -1)[None],
    )
    torch.testing.assert_close(
        tx.grid_sample(volume, deep, "bicubic", "wrap")[0], expected, atol=2e-5, rtol=0
    )
    with pytest.raises(ValueError, match="padding_mode must be one of"):
        tx.grid_sample(plane, grid, padding_mode="circular")


def test_grid_sample_under_autocast_and_when_empty():
    input, grid = torch.rand(1, 2, 4, 5, requires_grad=True), torch.rand(1, 3, 3, 2)
    with torch.autocast("cpu"):
        torch.testing.assert_close(
            tx.grid_sample(input.bfloat16(), grid),
            torch.nn.functional.grid_sample(input.bfloat16(), grid, align_corners=False),
        )
    tx.grid_sample(input, grid[:, :0]).sum().backward()
    assert not input.grad.any()
    with pytest.raises(ValueError, match="nothing to sample"):
        tx.grid_sample(input[:, :, :0], grid)


def test_grid_sample_compiles_for_the_gpu_and_float32_stays_float32(ptx):
    input, grid = torch.rand(1, 1, 4, 5), torch.rand(1, 2, 2, 2)
    with ptx() as code:
        for mode in "nearest", "bilinear":
            tx.grid_sample(input, grid, mode, "reflection")
    assert len(code) == 2 and not any(".f64" in text for text in code)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("channels", [1, 3, 4, 12, 19, 32])
@pytest.mark.parametrize("size", [(9, 11), (23, 25)])
def test_a_batch_is_one_launch_a_pass_in_every_layout(device, layout, channels, size):
    torch.manual_seed(channels)
    input = torch.randn(5, channels, 9, 11, device=device).to(memory_format=layout).requires_grad_()
    grid = (2.6 * torch.rand(5, *size, 2, device=device) - 1.3).requires_grad_()
    weights = torch.randn(5, channels, *size, device=device)
    expected = torch.nn.functional.grid_sample(input, grid, align_corners=False)
    with torch.autograd.set_multithreading_enabled(False), recording() as record:
        torch.autograd.grad(tx.grid_sample(input, grid), [input, grid], weights)
    assert len(record.launches) == 2
    for inputs in [input, grid], [input], [grid], [input, grid], [input, grid]:
        tensors = [x if any(x is y for y in inputs) else x.detach() for x in (input, grid)]
        torch.testing.assert_close(found := tx.grid_sample(*tensors), expected)
        gradients = (torch.autograd.grad(y, inputs, weights, True) for y in (found, expected))
        torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("channels", [1, 8])
def test_repeated_steps_use_their_own_tensors(device, channels):
    """From the third step on, both passes only replay their plans."""
    for step in range(6):
        values = torch.rand(2, channels, 5, 6, device=device, requires_grad=step != 4)
        grid = (2 * torch.rand(2, 7, 9, 2, device=device) - 1).requires_grad_()
        weights, results = torch.rand(2, channels, 7, 9, device=device), []
        for function in tx.grid_sample, torch.nn.functional.grid_sample:
            found = function(values, grid, align_corners=False)
            wanted = [leaf for leaf in (values, grid) if leaf.requires_grad]
            results.append((found, torch.autograd.grad(found, wanted, weights)))
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_antialiasing_refuses_a_gradient_to_the_matrix():
    matrix = torch.tensor([[2.3, 0, 3.2], [0, 2.3, 3.1]], requires_grad=True)
    with pytest.raises(ValueError, match="no gradient to the matrix"):
        tx.Texture(torch.ones(12, 12)).resample((3, 3), matrix, antialias=True)
