"""A contract for import-linter: a module whose name begins with an underscore belongs to its package."""

from importlinter import Contract, ContractCheck, output


class PrivateModules(Contract):
    def check(self, graph, verbose):
        found = sorted(
            (importer, module)
            for module in graph.modules
            if "._" in module
            for importer in graph.find_modules_that_directly_import(module)
            if not f"{importer}.".startswith(module.partition("._")[0] + ".")
        )
        return ContractCheck(kept=not found, metadata={"imports": found})

    def render_broken_contract(self, check):
        for importer, module in check.metadata["imports"]:
            output.print_error(f"{importer} imports {module}")
