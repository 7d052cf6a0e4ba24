"""Probes of name lookup and overload resolution in an invented library."""

from __future__ import annotations

from draft import Draft


def argument_type(d: Draft, space: str, inside: str = "") -> tuple[str, str]:
    """A parameter type of `space`, and an argument for it that need not name it."""
    name, other, make = d.name("Type"), d.name("Other"), d.name("make")
    inside = inside.replace("@", f"const {name}&")
    form = d.pick("class", "derived", "argument", "pointer", "nested", "enum", "alias", "lambda")
    if inside:
        form = d.pick("class", "derived", "alias")
    if form == "lambda":
        specifiers = d.pick("", "()", "() mutable", "() -> void")
        d.add(f"inline auto {make}() {{ return []{specifiers} {{}}; }}", space)
        return "void (*)()", f"{space}::{make}()"
    if form == "enum":
        d.add(f"enum {name} {{ k{name} }};", space)
        return name, f"{space}::k{name}"
    d.add(f"struct {name} {{ {inside} {'struct In {};' if form == 'nested' else ''} }};", space)
    elsewhere, whole = d.space(), f"{space}::{name}"
    declaration, result, parameter = {
        "class": ("", whole, f"const {name}&"),
        "derived": (f"struct {other} : {whole} {{}};", other, f"const {name}&"),
        "argument": (
            f"template <class> struct {other} {{}};",
            f"{other}<{whole}>",
            f"{elsewhere}::{other}<{name}>",
        ),
        "pointer": ("", f"{whole}*", f"{name}*"),
        "nested": ("", f"{whole}::In", f"{name}::In"),
        "alias": (f"typedef {whole} {other};", other, f"{elsewhere}::{other}"),
    }[form]
    maker = d.pick("{1} {0}();", "inline {1} {0}() {{ return {{}}; }}", "auto {0}() -> {1};")
    d.add(f"{declaration} {maker.format(make, result)}", elsewhere)
    return parameter, f"{elsewhere}::{make}()"


def opening_for(d: Draft, name: str, space: str) -> str:
    return d.pick("", f"using {space}::{name};", f"using namespace {space};")


def call_by_arguments(d: Draft) -> None:
    name, space, util = d.name(d.pick("conj", "swap", "hash")), d.space(), d.name("util")
    d.user(f"int {name}(Any, ...); namespace {util} {{ int {name}(Any, long); }}")
    form = d.pick("plain", "template", "friend", "declared", "inline", "imported")
    friend = f"friend int {name}(@, int) {{ return 1; }}" if form == "friend" else ""
    parameter, argument = argument_type(d, space, friend)
    function = f"inline int {name}({parameter}, int) {{ return 1; }}"
    text = {
        "plain": function,
        "template": f"template <class T> int {name}({parameter}, T) {{ return 1; }}",
        "friend": "",
        "declared": f"int {name}({parameter}, int, int = 2);",
        "inline": f"inline namespace v1 {{ {function} }}",
        "imported": f"namespace in {{ {function} }} using in::{name};",
    }[form]
    call = f"{name}({argument}, 0)"
    if d.chance(25):  # The function comes after the template that calls it.
        through = d.name("through")
        d.add(f"template <class T> int {through}(const T& t) {{ return {name}(t, 0); }}", "lib")
        call = f"lib::{through}({argument})"
    d.add(text, space)
    d.embed(call, name, opening_for(d, name, util))


def plain_name(d: Draft) -> None:
    name, space = d.name(d.pick("size", "block", "limit")), d.space()
    form, use, again = d.pick(
        ("constexpr int {0} = {1};", "int({0})", ""),
        ("inline int {0} = {1};", "int({0})", "extern int {0};"),
        ("enum {{ {0} = {1} }};", "int({0})", ""),
        ("using Of{0} = enum {{ {0} = {1} }};", "int({0})", ""),
        ("constexpr int first{0} = kSmall < 1, {0} = {1} > 0;", "int({0})", ""),
        ("inline int {0}() {{ return {1}; }}", "{0}()", "int {0}();"),
        ("struct {0} {{ int v = {1}; operator int() {{ return v; }} }};", "int({0}())", ""),
    )
    d.user(form.format(name, 0))
    home = d.pick(space, space, space.removesuffix("::detail"), "lib", f"{space}::in")
    d.add(form.format(name, 1), home)
    opening = d.pick("", "", f"using {home}::{name};", again.format(name) if home == space else "")
    if home.endswith("::in") and not opening:
        opening = d.pick("using namespace in;", "namespace via = in; using namespace via;", "")
        d.add("" if opening else "using namespace in;", space, d.chance(50))
    use = use.format(name)
    if "constexpr" in form and not opening and d.chance(50):
        d.add(f"template <int, int N, int> struct At{name} {{ enum {{ v = N }}; }};", "lib")
        d.add(f"enum {{ k{name} = At{name}<0, {name}, 0>::v }};", space)
        use = f"int(k{name})"
    d.embed(use, name, opening, space)


def operator(d: Draft) -> None:
    sign, space, operand = d.pick("-", "*", "<<", "==", "|"), d.space(), d.name("Operand")
    function = f"inline int operator{sign}(const {operand}&, int) {{ return 1; }}"
    declaration = f"struct {operand} {{ operator int() const; }};"
    form = d.pick("associated", "enclosing", "directive", "declaration", "hidden")
    d.add(declaration, space if form == "associated" else "")
    if form == "hidden":  # An operator that is not viable still hides one that is.
        d.add(function, "lib")
        d.add(
            f"template <class> struct Dead; template <class T> int operator{sign}(Dead<T>&, T*);",
            space,
        )
    else:
        d.add(function, space)
    opening = {
        "directive": f"using namespace {space};",
        "declaration": f"using {space}::operator{sign};",
    }.get(form, "")
    if form == "directive" and d.chance(50):
        d.add(opening, library=d.chance(50))
        opening = ""
    qualifier = f"{space}::" if form == "associated" else ""
    home = space if form in ("enclosing", "hidden") else ""
    d.embed(f"{qualifier}{operand}() {sign} 1", "", opening, home)


def parameter_type(d: Draft, space: str) -> tuple[str, str]:
    """The template header and the type of a parameter whose class nothing else names."""
    name = d.name("Param")
    body = d.pick(
        "{{ {T} x, y; }}",
        "{{ {0}({T}); }}",
        "{{ explicit {0}({T}); }}",
        "{{ {0}({T}, {T} = 0); }}",
        "{{ {0}({T} (*)({T})); }}",
        "{{ template <class... U> {0}(U...); }}",
        ": Base{0} {{ using Base{0}::Base{0}; }}",
    )
    form = d.pick("class", "class", "enum", "template", "template", "template", "pack", "alias")
    generic = form in ("template", "pack")
    head = {"template": "template <class T>", "pack": "template <class... U0>"}.get(form, "")
    text = f"{head} struct {name} {body.format(name, T='T' if form == 'template' else 'int')}"
    text = f"enum class {name} {{}}" if form == "enum" else text
    variable = d.pick("", "", f"extern *last{name}") if form == "class" else ""
    d.add(f"struct Base{name} {{ Base{name}(int); }}; {text} {variable};", space)
    if form == "alias":
        d.add(f"template <class> using Same{name} = const {name};", space)
        head, name = "template <class T>", f"Same{name}<T>"
    elif generic:
        head = "template <class... T>" if form == "pack" else head
        name += "<T...>" if form == "pack" else "<T>"
    return head, d.pick("{}", "{}", "const {}&", "const {}&", "{}&", "{}&&", "{}*").format(name)


def overload(d: Draft) -> None:
    """Some parameter meets some argument. Whether they fit is for the compiler to say."""
    name, space, helper = d.name("take"), d.space(), d.name("Helper")
    head, parameter = parameter_type(d, space)
    second = d.pick("T", "T", "int") if head == "template <class T>" else "int"
    body = d.pick(";", " { return {}; }")
    d.user(
        f"int two{helper}(int); int two{helper}(char); "
        f"struct {helper} {{ template <class T> operator T{d.pick('', '', '&', '*')}() const; }};"
    )
    argument = d.pick("1", "1", "{1, 2}", "{}", "nullptr", f"two{helper}", f"{helper}()")
    if d.chance(25):
        sign = d.pick("+=", "<<=") if argument.startswith("{") else d.pick("+=", "<<")
        sink = f"Sink{helper}"
        d.add(
            f"template <class> struct {sink} {{}}; template <class T> {sink}<T>& get{sink}(T); "
            f"void operator{sign}({sink}<char>&, {sink}<char>&); "
            f"{head} inline Tag<1> operator{sign}({sink}<{second}>&, {parameter}){body}",
            space,
        )
        d.evaluate(d.detect(f"{space}::get{sink}(n) {sign} {argument}", body != ";"))
        return
    rival = d.pick("", "long, long", "Any, long", "Any, ...")
    rivals = f"inline Tag<2> {name}({rival}) {{ return {{}}; }} "
    rivals += f"template <class> Tag<3> {name}(Any, ...) {{ return {{}}; }}"
    ours = f"{head} inline Tag<1> {name}({parameter}, {second}){body}"
    d.add(f"{rivals} {ours}", space)
    callee, opening = d.pick(
        (f"{space}::{name}", ""),
        (f"{space}::{name}<int>", ""),
        (f"({space}::{name})", ""),
        (name, f"using {space}::{name};"),
        (name, f"using namespace {space};"),
    )
    d.evaluate(d.detect(f"{callee}({argument}, n)", body != ";" and d.chance(60), opening))


def call_by_conversion(d: Draft) -> None:
    """Reaches the functions of a class that nothing names, which lose their bodies."""
    space, box, out = d.space(), d.name("Boxed"), d.name("Out")
    declared, defined, use = d.pick(
        ("int f() const", "int @::f() const", "a.f()"),
        ("operator long() const", "@::operator long() const", "long(a)"),
        ("int operator()() const", "int @::operator()() const", "a()"),
        ("static int f()", "int @::f()", "a.f()"),
        (
            "template <class T> int f(T) const",
            "template <class T> inline int @::f(T) const",
            "a.f(1)",
        ),
    )
    outside = d.chance(60)
    definition = f"{'' if 'template' in defined else 'inline'} {defined.replace('@', box)}"
    d.add(
        f"struct {out} {{}}; struct {box} {{ constexpr {box}(int) {{}} "
        + (
            f"{declared}; }}; {definition} {{ return 1; }}"
            if outside
            else f"{declared} {{ return 1; }} }};"
        )
        + f" inline {d.pick('int', 'auto', 'auto')} operator<<({out}, {box} a) {{ return {use}; }}",
        space,
    )
    d.embed(f"int({space}::{out}() << 1)")


PROBES = (*[call_by_arguments, plain_name, overload] * 4, operator, operator, call_by_conversion)
