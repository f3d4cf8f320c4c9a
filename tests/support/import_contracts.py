"""A contract for `lint-imports`: no files import one another in a circle, even inside functions.

The linter's own `acyclic_siblings` treats a folder as one module. So it forbids two folders to use
each other's files, and it misses a circle through a package's `__init__.py`.
"""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import grimp
from importlinter import Contract, ContractCheck, fields, output


class AcyclicFiles(Contract):
    # Between files of this package, an import under `if TYPE_CHECKING` does not count.
    annotation_circles_in = fields.StringField()

    def check(self, graph, verbose):
        """`graph` lacks the imports under `if TYPE_CHECKING`, so a second one is built."""
        whole = grimp.build_graph(*self.session_options["root_packages"], cache_dir=None)
        exempt = whole.find_descendants(self.annotation_circles_in)
        imports = {}
        for module in sorted(whole.modules):
            imported = whole.find_modules_directly_imported_by(module)
            if module in exempt:
                imported = imported - exempt | graph.find_modules_directly_imported_by(module)
            imports[module] = sorted(imported)
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            pairs = pairwise(reversed(error.args[1]))
            circle = [whole.get_import_details(importer=a, imported=b)[0] for a, b in pairs]
            return ContractCheck(kept=False, metadata={"circle": circle})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        for step in check.metadata["circle"]:
            output.print_error("{importer} -> {imported} (l.{line_number})".format(**step))
