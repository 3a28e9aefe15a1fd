"""Cuts a module off at its first statement that does something, which leaves the part that a spare may run.

A harmless statement has no effect outside its module, apart from imports, variables and the import path.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# `ast.PyCF_ONLY_AST`. Importing `ast` would put a module in the server that a cold start lacks.
ONLY_AST = 0x400
PAUSE = "__mcp_reload_pause__"
CUT = b"raise\n"

CALLS = (
    *("logging.getLogger", "int", "float", "str", "bool"),
    *("os.getenv", "os.environ.get", "os.environ.setdefault", "dotenv.load_dotenv", "dotenv.find_dotenv"),
    *("sys.path.insert", "sys.path.append", "os.path.join", "os.path.dirname", "os.path.abspath"),
)
VALUES = ("os.environ", "os.name", "sys.platform", "sys.version_info", "sys.stderr", "typing.TYPE_CHECKING")
BASES = ("object", "Exception", "ValueError", "RuntimeError")
# These only combine the values inside them.
COLLECTIONS = ("Tuple", "List", "Set", "Dict", "JoinedStr", "FormattedValue", "Index", "keyword")
OPERATIONS = ("BinOp", "UnaryOp", "BoolOp", "Compare", "IfExp")


def harmless_part(source: bytes, file: str) -> "tuple[Any, int | None]":
    """Code that calls `PAUSE` in place of whatever does something, and the line at which it ends for certain."""
    try:
        tree: Any = compile(source, file, "exec", ONLY_AST, dont_inherit=True)
    except SyntaxError as error:
        # The next save is likely to mend it, and to keep what stands above.
        lines = source.splitlines(keepends=True)[: min(error.lineno or 1, source.count(b"\n"))]
        starts = [number for number, line in enumerate(lines) if line[:1].isalpha() and line != CUT]
        return harmless_part(b"".join(lines[: max(starts, default=0)]) + CUT, file)
    line = Cutter().cut(tree.body)
    return compile(tree, file, "exec", dont_inherit=True), line


class Cutter:
    def __init__(self) -> None:
        # The dotted name of what each imported name stands for; "" for any other name that the module binds.
        self.names: dict[str, str] = {}

    def cut(self, body: "list[Any]") -> "int | None":
        for index, node in enumerate(body):
            if kind(node) == "Expr" and self.is_print(node.value):
                # The real start prints it.
                body[index] = statement("pass")
            elif not self.is_harmless(node):
                body[index:] = [statement(f"{PAUSE}({node.lineno})")]
                return int(node.lineno)
        return None

    def is_harmless(self, node: "Any") -> bool:
        if kind(node) in ("Import", "ImportFrom"):
            self.bind_imports(node)
            return True
        if kind(node) == "If" and self.is_value(node.test):
            blocks = [node.body, node.orelse]
        elif kind(node) == "Try" and all(self.is_value(it.type) for it in node.handlers):
            blocks = [node.body, *(it.body for it in node.handlers), node.orelse, node.finalbody]
        else:
            return self.is_definition(node)
        for block in blocks:
            self.cut(block)
        return True

    def is_definition(self, node: "Any") -> bool:
        if kind(node) == "Expr":
            return self.is_value(node.value)
        if kind(node) in ("Assign", "AnnAssign"):
            targets = node.targets if kind(node) == "Assign" else [node.target]
            is_plain = self.is_value(node.value) and self.is_annotation(getattr(node, "annotation", None))
            return is_plain and all([self.bind_target(it) for it in targets])
        if kind(node) not in ("FunctionDef", "AsyncFunctionDef", "ClassDef") or node.decorator_list:
            return kind(node) == "Pass"
        self.names[node.name] = ""
        if kind(node) == "ClassDef":
            # Any other base may run code of its own for each subclass.
            has_plain_bases = not node.keywords and all(self.name_of(it) in BASES for it in node.bases)
            return has_plain_bases and all(map(self.is_definition, node.body))
        return self.is_signature(node.args) and self.is_annotation(node.returns)

    def is_signature(self, node: "Any") -> bool:
        parameters = [*node.posonlyargs, *node.args, node.vararg, *node.kwonlyargs, node.kwarg]
        has_plain_defaults = all(map(self.is_value, [*node.defaults, *node.kw_defaults]))
        return has_plain_defaults and all(self.is_annotation(it.annotation) for it in parameters if it)

    def is_annotation(self, node: "Any") -> bool:
        if node is None or self.names.get("annotations") == "__future__.annotations":
            return True
        return kind(node) != "Call" and all(map(self.is_annotation, children(node)))

    def is_value(self, node: "Any") -> bool:
        if node is None or kind(node) in ("Constant", "Name"):
            return True
        if kind(node) == "Lambda":
            return self.is_signature(node.args)
        if kind(node) == "Call":
            return self.name_of(node.func) in CALLS and all(map(self.is_value, [*node.args, *node.keywords]))
        if kind(node) == "Subscript":
            return self.name_of(node.value) == "os.environ" and self.is_value(node.slice)
        if kind(node) == "Attribute":
            return self.name_of(node) in VALUES
        return kind(node) in COLLECTIONS + OPERATIONS and all(map(self.is_value, children(node)))

    def is_print(self, node: "Any") -> bool:
        is_call = kind(node) == "Call" and self.name_of(node.func) == "print"
        return is_call and all(map(self.is_value, [*node.args, *node.keywords]))

    def bind_target(self, node: "Any") -> bool:
        """Whether it is a plain name, or a variable of the environment."""
        if kind(node) == "Name":
            self.names[node.id] = ""
            return True
        return kind(node) == "Subscript" and self.is_value(node)

    def bind_imports(self, node: "Any") -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            if alias.name == "*":
                # It may have rebound any name.
                self.names = dict.fromkeys([*self.names, *CALLS, *BASES, "print"], "")
            elif kind(node) == "ImportFrom":
                self.names[alias.asname or top] = "" if node.level else f"{node.module}.{alias.name}"
            else:
                self.names[alias.asname or top] = alias.name if alias.asname else top

    def name_of(self, node: "Any") -> str:
        """`os.environ` for `environ` after `from os import environ`."""
        if kind(node) == "Attribute":
            return f"{self.name_of(node.value)}.{node.attr}"
        return self.names.get(node.id, node.id) if kind(node) == "Name" else ""


def kind(node: object) -> str:
    return type(node).__name__


def children(node: "Any") -> "list[Any]":
    """The nodes directly below `node`, less operators and the like, which have no fields."""
    values = [getattr(node, field, None) for field in node._fields]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in items if getattr(item, "_fields", None)]


def statement(text: str) -> "Any":
    tree: Any = compile(text, "", "exec", ONLY_AST)
    return tree.body[0]
