"""Probes of traits, layout, virtual functions and bindings in an invented library."""

from __future__ import annotations

from draft import Draft


def unnamed_pointer(d: Draft, space: str, name: str) -> tuple[str, str]:
    """A statement and an expression that give a pointer to a class without naming it."""
    holder, whole = d.name("Holder"), f"{space}::{name}"
    declaration, statement, pointer = d.pick(
        (f"{whole}* get();", "", "@::get()"),
        (f"{whole}& get();", "", "&@::get()"),
        (f"struct S {{ {whole}* node; int n; }}; S get();", "auto [p, n] = @::get();", "p"),
        (f"struct S {{ {whole}* node; }}; S get();", "", "@::get().node"),
        (f"using Ptr = {whole}*; extern Ptr current;", "", "@::current"),
        (f"void take({whole}*);", "", f"first{holder}(&@::take)"),
        (f"struct S {{ void take({whole}&); }};", "", f"first{holder}(&@::S::take)"),
    )
    d.user(
        f"template <class T> T first{holder}(void (*)(T)); "
        f"template <class C, class T> T* first{holder}(void (C::*)(T&));"
    )
    home = f"lib::{holder}"
    d.add(declaration, home)
    return statement.replace("@", home), pointer.replace("@", home)


def detection(d: Draft) -> None:
    space, name, member, ask = d.space(), d.name("Class"), d.name("member"), d.name("ask")
    declaration, test = d.pick(
        ("int {};", "decltype(&T::{})"),
        ("int {}() const;", "decltype(((T*)0)->{}())"),
        ("template <class U> void {}(U);", "decltype(((T*)0)->template {}<int>(0))"),
        ("static constexpr int {} = 1;", "Tag<T::{}>"),
        ("using {} = int;", "typename T::{}"),
        ("struct {};", "typename T::{}"),
        ("enum {{ {} }};", "Tag<T::{}>"),
        ("int operator[](int);", "decltype((*(T*)0)[0])"),
        ("operator long();", "decltype(long(*(T*)0))"),
        ("virtual void {}();", "char[__is_polymorphic(T)]"),
        ("", "Tag<sizeof(T)>"),
    )
    declaration = declaration.format(member)
    d.add(
        d.pick(
            f"struct {name} {{ {declaration} }};",
            f"struct Base{name} {{ {declaration} }}; struct {name} : Base{name} {{}};",
            f"template <class> struct Of{name} {{ {declaration} }}; using {name} = Of{name}<int>;",
        ),
        space,
    )
    d.add(
        f"template <class T, class = {test.format(member)}> Tag<1> {ask}(T*); Tag<0> {ask}(...);",
        library=d.chance(50),
    )
    statement, pointer = unnamed_pointer(d, space, name)
    answer = f"decltype({ask}({pointer}))::value"
    if d.chance(40):
        statement, answer = f"{statement} if constexpr ({answer}) return 1;", "0"
    d.embed(answer, opening=statement)


def cast(d: Draft) -> None:
    space, name = d.space(), d.name("Derived")
    d.add(
        f"struct Pad {{ int pad; }}; struct Base {{ int id; }}; struct {name} : Pad, Base {{}};",
        space,
    )
    statement, pointer = unnamed_pointer(d, space, name)
    d.embed(f"(({space}::Base*){pointer})->id", opening=statement)


def specialisation(d: Draft) -> None:
    space, name, trait = d.space(), d.name("Class"), d.name("Trait")
    d.add(
        f"struct {name} {{ struct In; }}; typedef {name} Alias; template <class> struct Box; "
        "template <class T> using Boxed = Box<T>; struct U;",
        space,
    )
    head, pattern, actual = d.pick(
        ("", name, name),
        ("", "Alias", name),
        ("", name, "Alias"),
        ("", f"const {name}*", f"const {name}*"),
        ("", f"{name}::In", "Alias::In"),
        ("", f"Boxed<{name}>", "Box<Alias>"),
        ("class U", "Box<U>", "Boxed<int>"),
        ("class U", "U*", "int*"),
        ("class U", f"U({name})", "int(Alias)"),
        ("template <class> class U", f"U<{name}>", "Box<Alias>"),
    )
    forms = [
        ("struct @ { enum { v = 0 }; };", "struct @<#> { enum { v = 1 }; };", "@<#>::v"),
        ("constexpr int @ = 0;", "inline constexpr int @<#> = 1;", "@<#>"),
    ]
    if not head:
        forms += [
            ("int @() { return 0; }", "inline int @<#>() { return 1; }", "@<#>()"),
            (
                "struct @ { int f() { return 0; } };",
                "inline int @<#>::f() { return 1; }",
                "@<#>().f()",
            ),
        ]
    primary, special, use = (text.replace("@", trait) for text in d.pick(*forms))
    d.add(f"template <class> {primary} template <{head}> {special.replace('#', pattern)}", space)
    d.add(f"using Actual = {actual};", space)
    d.embed(f"int({space}::{use.replace('#', space + '::Actual')})")


def layout(d: Draft) -> None:
    space, name = d.space(), d.name("Record")
    members = [
        d.pick(
            "int {};",
            "int (*{})(int);",
            "int (*({}))(int);",
            "char {}[3], {}b;",
            "unsigned {} : 5;",
            "union {{ long {}; }};",
            "int (Fn::*{})();",
            "virtual void {}();",
            "void {}();",
            "static int {};",
            "Tag<kSmall < 1> {};",
        )
        .replace("{}", "{0}")
        .format(d.name("field"))
        for _ in range(3)
    ]
    packing = d.pick("", "", "\n#pragma pack(1)\n", "inline void dead() {\n#pragma pack(2)\n}")
    record = f"struct {name} {{ char c; {' '.join(members)} }};"
    d.add(f"{packing} struct Dead {{}}; {record}\n#pragma pack()\n", space)
    d.embed(f"int(sizeof({space}::{name}))")


def virtual_call(d: Draft) -> None:
    space, step = d.space(), d.name("step")
    head, word = d.pick("", "", "virtual"), d.pick("", "", "override")
    overrider = d.pick(
        f"{head} int {step}() {word} {{ return 1; }} }};",
        f"{head} int {step}() {word}; }}; inline int Derived::{step}() {{ return 1; }}",
    )
    call = f"int call() {{ return {step}(); }}"
    in_base = d.chance(50)
    d.add(
        f"struct Base {{ virtual int {step}() {{ return 0; }} {call if in_base else ''} }}; "
        f"struct Middle : Base {{ {'' if in_base else call} }}; "
        f"struct Derived : Middle {{ {overrider}",
        space,
    )
    d.embed(f"{space}::Derived().call()")


def inherited_name(d: Draft) -> None:
    space, name = d.space(), d.name("size")
    d.user(f"int {name}();")
    d.add(f"struct Base {{ int {name}() {{ return 1; }} }};", space)
    derived = f"struct Derived : {space}::Base {{ int go() {{ return {name}(); }} }};"
    if d.chance(50):
        d.embed("Derived().go()", opening=derived)
    else:
        d.add(derived, space, d.chance(70))
        d.embed(f"{space}::Derived().go()")


def implicit_call(d: Draft) -> None:
    """A loop calls begin and end without a word, and prefers members."""
    space = d.space()
    members = "int* begin(); int* end();" if d.chance(50) else ""
    d.add(
        f"struct Base {{}}; struct Range : Base {{ {members} }}; "
        "template <class T> int* begin(T&&); template <class T> int* end(T&&); "
        "int* begin(Range&); int* end(Range&);",
        space,
    )
    d.embed("0", opening=f"for (int v : {space}::Range()) return v;")


def doubted_call(d: Draft) -> None:
    """A call that counting its arguments, or their types, could take for another function's."""
    space = d.space()
    declarations, expression = d.pick(
        ("struct S { int f(int, int = 2) { return 1; } int f() { return 0; } };", "@::S().f(1)"),
        ("struct S { int f(int = 1); }; inline int S::f(int) { return 1; }", "@::S().f()"),
        ("struct S { int f(int) { return 1; } };", "(@::S().*&@::S::f)(1)"),
        ("struct S { int f(int) { return 1; } };", "(@::S().*&decltype(@::S())::f)(1)"),
        ("struct S { static int f(int) { return 1; } };", "(+@::S().f)(1)"),
        ("inline int f(bool, bool) { return 1; }", "@::f(kSmall < 1, 2 > kSmall)"),
        ("inline int f(int, int) { return 1; }", "[](auto... x) { return @::f(x...); }(1, 2)"),
        (
            "struct A { A(int) {} }; inline int f(A) { return 1; } int f(char*);",
            "@::f(1)",
        ),
        ("struct S {}; struct A { A(S) {} }; inline int f(A, int) { return 1; }", "f(@::S(), 1)"),
        (
            "struct P { P(int) {} virtual int g() { return 1; } }; int f(const P&);",
            "@::f(1)",
        ),
        (
            "struct P { virtual void g(); int operator()() { return 1; } }; P& get();",
            "@::get()()",
        ),
        ("inline int f(Any) { return 0; } inline auto make() { return [] {}; }", "f(@::make())"),
    )
    d.add(declarations, space)
    d.embed(expression.replace("@", space))


PROBES = (
    doubted_call,
    *[detection, specialisation] * 2,
    cast,
    layout,
    virtual_call,
    inherited_name,
    implicit_call,
)
