"""Probes in which an invented library runs code at load, although nothing calls or names it."""

from __future__ import annotations

from draft import Draft


def static_variable(d: Draft) -> None:
    space = d.space()
    d.add("int next(); struct Half {}; struct Register { Register(Any); };", space)
    declaration, argument = d.pick(
        ("", "1"),
        ("", "Half{}"),
        ("const int zero = 0;", "zero"),
        ("const int zero = 0;", "__extension__ zero"),
        ("enum class Type { Half };", "Type::Half"),
        ("struct Type { enum { Half }; };", "Type::Half"),
        ("struct Type { static constexpr int Half = 0; };", "Type::Half"),
        ("typedef struct Any0 { enum { Half }; } Type;", "Type::Half"),
        ("typedef enum { Half } Type;", "Half"),
        ("const int zero = 0, Half = 0;", "Half"),
        ("extern int* p;", "int(*p) + 1"),
    )
    text = d.pick(
        "static Register r(@);",
        "static Register r(@);",
        "const Register r(@);",
        "inline Register r(@);",
        "namespace { Register r{@}; }",
        "static int r = (Register(@), 1);",
        "static auto r = [] { return Register(@), next(); }();",
        "struct Never { static inline Register r{@}; };",
        "struct Never { struct In { static inline int r = next(); }; };",
        "__attribute__((constructor)) static void early() { next(); }",
        "__attribute__((used)) inline void kept() { next(); }",
    )
    d.add(f"{declaration} {text.replace('@', argument)}", f"{space}::in")


def instantiation(d: Draft) -> None:
    """A template registers when it is instantiated, and a chain of declarations leads to it."""
    space = d.space()
    d.add("int next(); struct Up { Up(); }; template <auto> struct Touch {};", space)
    member, outside = d.pick(
        ("static inline int id = next();", ""),
        ("static inline int zero = 0, id = next();", ""),
        ("static int id;", "template <class T> int Reg<T>::id = next();"),
        ("static int id;", "template <class T> int Reg<T>::id(next());"),
        ("static const Up id;", "template <class T> const Up Reg<T>::id;"),
    )
    touch = d.pick("", "using touch = Touch<&id>;", "Touch<&id> touch;")
    use = "static const void* use() { return &id; }"
    d.add(f"template <class T> struct Reg {{ {member} {touch} {use} }}; {outside}", space)
    reg = f"{space}::Reg"
    link, call = d.pick(
        ("", f"{reg}<int>::use()"),
        (f"using Alias = {reg}<int>;", "Alias::use()"),
        (f"{reg}<int>& find();", "find().use()"),
        (f"extern {reg}<int> one;", "one.use()"),
        (f"template <class T> struct D : {reg}<T> {{}};", "D<int>::use()"),
        (f"template <class T> auto via(T) {{ return {reg}<T>::use(); }}", "via(1)"),
        (f"template <class T> auto operator%(Fn, T*) {{ return {reg}<T>::use(); }}", 'Fn() % ""'),
        (f"template <class T> const void* at = {reg}<T>::use();", "at<int>"),
    )
    trigger = d.pick(
        f"inline const void* never() {{ return {call}; }}",
        f"inline const void* never() {{ return {call}; }}",
        f"struct Never {{ const void* f() {{ return {call}; }} }};",
        f"struct Op : {reg}<Op> {{}};",
        f"constexpr int kSize = sizeof({reg}<char>);",
        f"using Id = {space}::Touch<&{reg}<char>::id>;",
        f"struct Dead; static_assert(sizeof({reg}<Dead>) > 0);",
    )
    d.add(f"{link} {trigger}", d.space())


def explicit_instantiation(d: Draft) -> None:
    space = d.space()
    member, outside = d.pick(
        ("int f() { return 1; }", ""),
        ("int f();", "template <class T> int Box<T>::f() { return 1; }"),
        ("struct In { int f() { return 1; } };", ""),
    )
    d.add(f"template <class T> struct Box {{ {member} }}; {outside}", space)
    d.add(f"template struct {space}::Box<int>;", library=d.chance(50))


def table(d: Draft) -> None:
    """A variable that looks like a C table. Often something in its type or its value runs code."""
    space = d.space()
    d.add(
        "int next(); inline int first() { return 1; } typedef int (*Call)(); "
        "struct Up { Up(); Up(int); }; struct Down { int n; ~Down(); }; "
        "struct Counts { operator int() const; operator Call() const; }; "
        'extern Counts counts; const char label[] = "x";',
        space,
    )
    member = d.pick(
        *["", "int more[2];", "Up* up;"] * 3,
        "Up up;",
        "Down const down;",
        "Up *up, other;",
        "Up ups[2];",
        "int n = next();",
        "struct In { Down down; } in;",
    )
    body = f"{{ const char* name; Call call; int flags; {member} }}"
    row = d.pick(
        f"struct Entry {body};",
        f"typedef struct {body} Entry;",
        f"struct Inner {body}; typedef struct Inner Entry;",
    )
    before, call, flags = d.pick(
        *[("", "first", "1 | (1 << 2)"), ("", "reinterpret_cast<Call>(first)", "sizeof(Up)")] * 3,
        ("", "first", "next()"),
        ("", "first", "(next)()"),
        ("", "first", "(*next)()"),
        ("", "first", "counts"),
        ("", "first", "static_cast<int>(counts)"),
        ("extern Counts first;", "first", "0"),
        ("extern Counts other, first;", "first", "0"),
    )
    linkage = d.pick("static", "static", "const", "static const", "extern const", "")
    value = f"{{label, {call}, {flags}}}"
    variable = d.pick(f"row = {value}", f"rows[] = {{{value}, {value}}}")
    d.add(row, space)
    d.add(f"{before} {linkage} Entry {variable};", f"{space}::in")


PROBES = (*[static_variable, instantiation, table] * 2, explicit_instantiation)
