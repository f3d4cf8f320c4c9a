"""Which tests are quick, which CI runs for this commit, and which wait for another's turn.

Nearly all the time goes into compiling, so long families of cases are sampled. A case's place in
the sample follows from its name, so adding one moves no other.
"""

import subprocess
import zlib
from fnmatch import fnmatch
from pathlib import Path

# Any run of this many commits covers every case.
TURNS = 8
# For the cases of each test that matches: one in how many is quick (0 is none), and one in how many
# runs in CI, which divides TURNS. The first match counts, and a test with no match is quick.
SHARES = {
    "api/test_convergence.py::*": (2, 1),
    "api/test_custom_rules.py::*": (4, 1),
    "api/test_implicit.py::test_a_structure*": (0, 2),
    "api/test_implicit.py::test_a_large*": (0, 2),
    "api/test_implicit.py::*": (0, 1),
    "autodiff/test_tapes.py::test_arrays_of_changing_size*": (0, 2),
    "autodiff/test_taylor.py::*": (6, 2),
    "autodiff/*": (3, 1),
    "backends/test_elementary.py::*": (6, 2),
    "backends/test_products.py::*": (0, 1),
    "conformance/test_programs.py::test_program": (24, 8),
    "conformance/test_programs.py::*": (40, 8),
    "conformance/test_tables.py::test_on_numpy": (15, 4),
    "conformance/test_tables.py::*": (40, 8),
    "cuda/test_kernels.py::test_second_order": (0, 4),
    "cuda/test_kernels.py::*": (0, 1),
    "cuda/test_schedules.py::test_value_and_gradient": (3, 1),
    "cuda/test_user_kernels.py::test_tutorials_on_a_device": (3, 1),
    "debug/*": (4, 1),
    "deploy/test_corpus.py::*": (0, 4),
    "deploy/test_export.py::test_from_the_command_line*": (0, 1),
    "deploy/test_njit.py::*": (0, 1),
    "deploy/test_pickling.py::*": (0, 1),
    "deploy/*": (2, 1),
    "frontend/test_aliasing.py::*": (24, 8),
    "frontend/test_arrays.py::*": (16, 4),
    "frontend/test_hidden_state.py::*": (1, 1),
    "frontend/test_like_items.py::*": (4, 1),
    "frontend/test_outlining.py::*": (4, 1),
    "frontend/test_lists.py::test_derivatives": (12, 4),
    "frontend/test_numbers.py::test_a_number_becomes*": (0, 2),
    "frontend/test_recursion.py::test_recursion_to_second_order": (0, 8),
    "frontend/*": (4, 2),
    "fuzzing/test_families.py::test_on_cpu": (0, 1),
    "ir/test_parser.py::test_each_step_of_a_workload*": (0, 4),
    "library/test_all_distributions.py::*": (40, 8),
    "library/test_complex.py::*": (0, 2),
    "library/test_linalg.py::*": (0, 4),
    "library/test_signal.py::*": (0, 8),
    "library/test_table.py::test_values_and_derivatives": (84, 8),
    "library/test_table.py::test_compiled_code_agrees": (0, 8),
    "library/test_transforms_of_table.py::*": (0, 8),
    "library/*": (9, 4),
    "lower/test_decisions.py::*": (0, 1),
    "lower/test_random_kernels.py::*": (0, 8),
    "lower/*": (0, 4),
    "misuse/test_limits.py::*": (0, 1),
    "misuse/test_resources.py::*": (0, 1),
    "nn/test_errors.py::*": (12, 4),
    "nn/test_layers.py::test_every_layer*": (0, 8),
    "nn/test_layers.py::test_compiled_layers*": (0, 8),
    "nn/test_spatial.py::test_convolutions*": (0, 8),
    "nn/test_spatial.py::*": (0, 8),
    "optimize/test_passes.py::*": (2, 1),
    "runtime/test_cache.py::test_another_process*": (0, 1),
    "runtime/test_cache.py::test_writers*": (0, 1),
    "runtime/test_edits.py::*": (0, 1),
    "test_examples.py::*": (0, 1),
}


def current_turn():
    """The number of commits so far. Outside a checkout it is 0."""
    command = ["git", "rev-list", "--count", "HEAD"]
    count = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True).stdout
    return int(count or 0)


def tier_of(identifier, turn):
    """The tier of one of pytest's node ids."""
    test, _, case = identifier.removeprefix("tests/").partition("[")
    quick, in_ci = next((x for key, x in SHARES.items() if fnmatch(test, key)), (1, 1))
    place = zlib.crc32(f"{test}[{case}".encode())
    if quick and not (case and place // TURNS % quick):
        return "quick"
    return "exhaustive" if (place + turn) % in_ci else "slow"
