import runpy


def exported(function, folder, *args, **kwargs):
    path = folder / f"exported_{len(list(folder.iterdir()))}.py"
    function.export(path, *args, **kwargs)
    return runpy.run_path(str(path))[function.__name__.replace("<lambda>", "function")]
