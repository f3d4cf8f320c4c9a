import pytest
from checker import check, module_from, sample
from random_programs import Writer


def check_seed(seed, folder, target, order):
    program = module_from(folder / "program.py", Writer(seed, rows=seed >= 1000).program()).program
    n = (3, 5, 6)[seed % 3]
    arguments = sample(n, seed=1), sample(n, seed=2), sample(n, n, seed=3), 0.7
    check(
        program, *arguments, target=target, wrt=(0, 2, 3) if seed % 2 else (0, 1, 2, 3), order=order
    )


@pytest.mark.parametrize("seed", [*range(65, 73), *range(1001, 1006)])
def test_second_order_on_numpy(seed, tmp_path):
    check_seed(seed, tmp_path, "numpy", order=2)


@pytest.mark.parametrize("seed", range(3))
def test_first_order_compiled(seed, tmp_path):
    check_seed(seed, tmp_path, "cpu", order=1)
