"""Extract and run the examples on a page of the manual."""

import importlib.util
import linecache
import re
import shlex

OPTIONAL_PACKAGES = {"stable_baselines3": r"stable_baselines3|envs\.sb3", "torch": r"\btorch\b"}


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def find_commands(page):
    """Return the arguments of each `fastcart` command."""
    lines = "".join(find_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fastcart ")]


def run_python_blocks(page):
    """Run the blocks in one namespace, except those that need an optional package that is not installed."""
    namespace = {"__name__": "manual"}
    missing = [pattern for package, pattern in OPTIONAL_PACKAGES.items() if not importlib.util.find_spec(package)]
    for index, source in enumerate(find_code_blocks(page, "python")):
        if not any(re.search(pattern, source) for pattern in missing):
            name = f"<{page.name} block {index}>"
            linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name  # for `inspect`
            exec(compile(source, name, "exec"), namespace)
