"""Inverses, solves, factors and determinants."""

import itertools

import pytest
import torch
from beside_torch import Function, agree, compare, exported, free
from torch import linalg

import tensmith

FLAGS = [False, True]


def regular(*shape, dtype=torch.float64):
    """Well conditioned, but in need of pivoting."""
    side = shape[-1]
    matrices = torch.randn(*shape, side, dtype=dtype) + 3 * side**0.5 * torch.eye(side)
    return matrices[..., torch.randperm(side), :]


def definite(*shape, dtype=torch.float64):
    root = regular(*shape, dtype=dtype)
    return root @ root.mT


def by_lu(a, b):
    factors, pivots = linalg.lu_factor(a)
    sides = [(left, adjoint) for left in FLAGS for adjoint in FLAGS]
    return (
        [linalg.inv(a), linalg.inv_ex(a), linalg.solve(a, b), linalg.solve_ex(a, b.mT, left=False)],
        [linalg.slogdet(a), a.logdet(), linalg.lu(a), factors, pivots],
        [linalg.lu_solve(factors, pivots, b if x else b.mT, left=x, adjoint=y) for x, y in sides],
    )


def by_cholesky(a, b):
    results = []
    for upper in FLAGS:
        # The other triangle must not be read.
        factor = linalg.cholesky(a.triu() if upper else a.tril(), upper=upper)
        noisy = factor + (a.tril(-1) if upper else a.triu(1))
        results += [factor, b.cholesky_solve(noisy, upper), noisy.cholesky_inverse(upper)]
    return results, linalg.cholesky_ex(a)


@pytest.mark.parametrize(("function", "make"), [(by_lu, regular), (by_cholesky, definite)])
def test_any_batch_and_side(function, make):
    sizes = [(3, 5, 2), (1, 1, 1), (0, 4, 2), (2, 0, 3), (9, 33, 7), (2, 70, 40), (1, 261, 3)]
    cases = [(make(batch, n), torch.randn(batch, n, k).double()) for batch, n, k in sizes]
    model = compare(function, *cases, shapes=free((0, 1, 2), (0, 1, 2)))
    model.threads = 1
    alone = model(*cases[-1])
    model.threads = 3
    torch.testing.assert_close(model(*cases[-1]), alone, rtol=0, atol=0, equal_nan=True)


def test_a_decomposed_program():
    module = Function(lambda a, b: (by_lu(a, b), a.det(), linalg.cholesky(a @ a.mT)))
    case = regular(2, 4, dtype=torch.float32), torch.randn(2, 4, 3)
    model = tensmith.compile(exported(module, case).run_decompositions())
    agree(model, module, case, rtol=1e-4, atol=1e-5)
    with pytest.raises(tensmith.Error, match="singular"):
        model(case[0] * 0, case[1])


def test_triangular_systems_broadcast():
    def function(a, b):
        flags = list(itertools.product(FLAGS, repeat=3))
        return [
            linalg.solve_triangular(a, b if left else b.mT, upper=x, left=left, unitriangular=y)
            for x, left, y in flags
        ], [torch.triangular_solve(b, a, *own) for own in flags]

    compare(function, (definite(2, 1, 4), torch.randn(3, 4, 2).double()))


def test_vectors_and_broadcast_batches():
    def function(a, vector, vectors, matrices):
        factors = linalg.lu_factor(a)
        return (
            [linalg.solve(a, right) for right in (vector, vectors, matrices)],
            [linalg.solve(a[0], right) for right in (vector, vectors, matrices)],
            [matrices.lu_solve(*factors), linalg.lu_solve(*factors, matrices, adjoint=True)],
        )

    rights = (torch.randn(*shape).double() for shape in [(3,), (3, 3), (2, 1, 3, 4)])
    compare(function, (regular(3, 3), *rights))


def test_lu_of_any_shape_and_rank():
    def function(a):
        factors, pivots, info = linalg.lu_factor_ex(a)
        parts = [torch.lu_unpack(factors, pivots, x, not x) for x in FLAGS]
        return factors, pivots, info, parts, linalg.lu(a), torch.lu(a, get_infos=True)

    shapes = [(2, 5, 5), (2, 3, 7), (2, 7, 3), (1, 150, 140), (1, 135, 170), (2, 0, 3)]
    cases = [(torch.randn(shape).double(),) for shape in shapes]
    flat = torch.tensor([[[1.0, 0, 2], [-1, 0, 4], [1, 0, 1]]]).double()
    compare(function, (torch.randn(2, 4, 6).double(),), *cases, (flat,), shapes=free((0, 1, 2)))


def test_tensors_and_negative_powers():
    def function(a, b):
        return (
            [linalg.tensorinv(a.view(2, 3, 6)), linalg.tensorinv(a.view(6, 3, 2), ind=1)],
            linalg.tensorsolve(a.view(2, 3, 3, 2), b),
            linalg.tensorsolve(a.mT.reshape(3, 2, 2, 3), b, dims=(1, 0)),
            [linalg.matrix_power(a, power) for power in (-1, -5)],
        )

    compare(function, (regular(6), torch.randn(2, 3).double()))


def test_failures_are_reported_or_raised():
    matrices = torch.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 4]], [[0, 0], [0, -1]]])

    def reported(a):
        infos = [linalg.inv_ex(a), linalg.solve_ex(a, a), linalg.cholesky_ex(a)]
        return [result.info for result in infos], linalg.slogdet(a), (-a[:, :1, :1]).logdet()

    compare(reported, (matrices,))
    for function, cause in [
        (linalg.inv, "singular"),
        (lambda a: linalg.solve_ex(a, a, check_errors=True), "singular"),
        (linalg.lu_factor, "singular"),
        (torch.cholesky_inverse, "singular"),
        (linalg.cholesky, "not positive definite"),
    ]:
        with pytest.raises(RuntimeError):
            function(matrices)
        with pytest.raises(tensmith.Error, match=cause):
            tensmith.compile(Function(function), (matrices,))(matrices)


def test_a_long_factorisation_can_be_stopped():
    model = tensmith.compile(Function(linalg.inv), (torch.eye(3000),))
    with pytest.raises(TimeoutError):
        model.run({model.inputs[0].name: torch.eye(3000)}, timeout=0.3)


def test_torch_compile():
    def function(a, b):
        return linalg.solve(a, b) + a.inverse() @ b, linalg.cholesky(a @ a.mT).logdet()

    case = regular(2, 4), torch.randn(2, 4, 3).double()
    agree(torch.compile(function, backend="tensmith", fullgraph=True), function, case)


def test_complex_systems():
    def function(x, y):
        a, b = torch.complex(*x), torch.complex(*y)
        sides = [b, b[0], b[..., 0], b[0, :, 0]]
        results = [linalg.inv(a), a.mH.inverse(), linalg.solve(a, b.mT, left=False)]
        results += [linalg.solve(a, right) for right in sides]
        return [torch.view_as_real(z.resolve_conj()) for z in results]

    compare(function, (regular(2, 3, 4), torch.randn(2, 3, 4, 2, dtype=torch.float64)))
