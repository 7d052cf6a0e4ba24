"""A program that is being generated, and the many places in which an expression can stand.

A probe declares something in a library and writes an expression that needs it. There is always a
worse candidate to fall back on, so that losing the declaration changes the code instead of breaking
the build. `embed` then puts the expression somewhere, by choices that know nothing of the probe.
"""

from __future__ import annotations

import random
from typing import TypeVar

from trial import Program

T = TypeVar("T")

PRELUDE = """\
struct Any { template <class T> Any(const T&) {} };
struct Fn { template <class... T> int operator()(const T&...) const { return 7; }
  constexpr operator int() const { return 7; } };
using Row = int[1];
template <int N> struct Tag { static constexpr int value = N; };
namespace odd { template <class> struct kSmall; }
constexpr int kSmall = 0;
namespace lib {}
"""

# Definitions that are hard to find the end of.
ODD_DEFINITIONS = (
    "inline int {0}() try {{ return 1; }} catch (int) {{ return 2; }} catch (...) {{ return 3; }}",
    "inline auto {0}() -> Tag<kSmall < 2> {{ return {{}}; }}",
    "inline int (*{0}(int))[3] {{ return nullptr; }}",
    "struct {0} {{ int v; {0}(); }}; inline {0}::{0}() try : v(0) {{}} catch (...) {{}}",
)


class Draft:
    def __init__(self, number: int, seed: int) -> None:
        self.tag = f"prog{number}_"
        self.random = random.Random(f"{seed} {number}")
        self.parts: list[str] = []
        self.count = 0
        self.user(PRELUDE)

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def chance(self, percent: int) -> bool:
        return self.random.randrange(100) < percent

    def name(self, stem: str) -> str:
        self.count += 1
        return f"{stem}{self.count}"

    def space(self) -> str:
        """A new namespace of the library."""
        return f"lib::{self.name('part')}{self.pick('', '', '::detail')}"

    def odd_definition(self) -> str:
        return self.pick(*ODD_DEFINITIONS).format(self.name("odd"))

    def add(self, text: str, space: str = "", library: bool = True) -> None:
        if self.chance(6):
            text = f"{self.odd_definition()} {text}"
        if space:
            text = f"namespace {space} {{ {text} }}"
        self.parts.append(f'# 1 "{self.tag}/{"library.h" if library else "main.cpp"}"\n{text}\n')

    def user(self, text: str) -> None:
        self.parts.append(f'# 1 "{self.tag}/main.cpp"\n{text}\n')

    def evaluate(self, expression: str) -> None:
        self.user(f"int {self.name('run')}() {{ return {expression}; }}")

    def finish(self) -> Program:
        opening = f'# 1 "{self.tag}/main.cpp"\nnamespace {self.tag} {{\n'
        self.user("}")
        return Program(self.tag, opening + "".join(self.parts))

    def embed(self, expression: str, name: str = "", opening: str = "", space: str = "") -> None:
        """Evaluates the expression in a function of `space`, after the statement `opening`.

        Something nearer may have the same `name` as the one that the expression looks up.
        """
        namesake = self.pick("", "", "member", "member", "parameter", "local", "ended", "loop")
        namesake = namesake if name else ""
        body = f"{opening} return {expression};"
        if namesake == "loop":
            loop = f"for (int {name} : Row{{{expression}}}) {{ return {name}; }}"
            body = f"{opening} {loop} return 0;"
        elif namesake == "ended":
            body = self.pick("{{ int {} = 0; }} ", "if (false) int {} = 0; ").format(name) + body
        elif namesake:
            body = (f"Fn {name} = {{}}; " if namesake == "local" else "") + f"{{ {body} }}"
        wrappers = ["{}", "{}", "return [&]() -> int {{ {} }}();"]
        wrappers.append("return [&](auto) -> int {{ {} }}(0);")
        if namesake != "parameter":
            wrappers.append("struct Local {{ int go() {{ {} }} }}; return Local().go();")
        body = self.pick(*wrappers).format(body)
        parameter = f"(Fn {name if namesake == 'parameter' else ''})"
        space = space or self.space()
        if namesake == "member" or self.chance(50):
            member = f"static constexpr Fn {name}{{}};" if namesake == "member" else ""
            self.evaluate(self.member_function(space, member, parameter, body) + "(Fn())")
            return
        function = self.name("function")
        head = self.pick("inline int", "static inline int", "template <class = void> int")
        self.add(f"{head} {function}{parameter} {{ {body} }}", space, self.chance(60))
        self.evaluate(f"{space}::{function}(Fn())")

    def member_function(self, space: str, member: str, parameter: str, body: str) -> str:
        owner, library = self.name("Owner"), self.chance(60)
        form = self.pick("inside", "template", "nested", "outside", "outside", "outside")
        if form != "outside":
            function = f"int go{parameter} {{ {body} }}"
            function = f"struct In {{ {function} }};" if form == "nested" else function
            members = self.pick(f"{member} {function}", f"{function} {member}")
            head = "template <class> " if form == "template" else ""
            self.add(f"{head}struct {owner} {{ {members} }};", space, library)
            return f"{space}::{owner}{dict(template='<int>', nested='::In').get(form, '')}().go"
        declared = f"int go{parameter};"
        self.add(f"struct {owner} {{ {member} {declared} struct In {{ {declared} }}; }};", space)
        whole, other = f"{space}::{owner}", self.name("Other")
        route, qualifier = self.pick(
            ("", whole),
            ("", f"{whole}::In"),
            (self.odd_definition(), whole),
            (f"using {whole};", owner),
            (f"using namespace {space};", owner),
            (f"using {other} = {whole};", other),
            (f"struct {other} : {whole} {{}};", f"{other}::In"),
            (f"namespace {other} = {space};", f"{other}::{owner}"),
        )
        block = self.pick("{{ {} }}", "{{ {} }}", "try {{ {} }} catch (...) {{ return 0; }}")
        self.add(f"{route} inline int {qualifier}::go{parameter} {block.format(body)}", "", library)
        return f"{qualifier}().go"

    def detect(self, expression: str, evaluate: bool, opening: str = "") -> str:
        """What the expression gives, or 0 if it is ill-formed. It may use `int n`, as a T."""
        ask = self.name("ask")
        result = f"({expression}).value" if evaluate else f"decltype({expression})::value"
        self.add(
            f"namespace in_{ask} {{ {opening} template <class T> auto {ask}(T n, int) -> "
            f"decltype({expression}, 1) {{ return {result}; }} "
            f"inline int {ask}(int, long) {{ return 0; }} }}",
            library=self.chance(30),
        )
        return f"in_{ask}::{ask}(1, 0)"
