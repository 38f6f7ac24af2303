"""Writes components. Each definition is a section with one item."""

from crafting import listed, number, section, sized

PREAMBLE = b"\0asm\x0d\0\1\0"
MODULES, CORE_INSTANCES, CORE_TYPES, COMPONENTS, INSTANCES, ALIASES, TYPES, CANONS = range(1, 9)
IMPORTS, EXPORTS = 10, 11

CORE_FUNCTION, CORE_MEMORY = b"\0\0", b"\0\2"
FUNCTION, TYPE, COMPONENT, INSTANCE = b"\1", b"\3", b"\4", b"\5"
U8, U32, U64, STRING = b"\x7d", b"\x79", b"\x77", b"\x73"
ANY_RESOURCE = TYPE + b"\1"


def name(text):
    return sized(text.encode())


def index(value):
    """Of a type, where a primitive could stand too."""
    return number(value) if value < 64 else bytes([value & 127 | 128]) + index(value >> 7)


def component(*definitions):
    return PREAMBLE + b"".join(definitions)


def one(identifier, item):
    return section(identifier, listed([item]))


def nested(*definitions):
    return section(COMPONENTS, component(*definitions))


def define(encoded):
    return one(TYPES, encoded)


def labelled(members):
    return listed([name(label) + value for label, value in members.items()])


def record(**fields):
    return define(b"\x72" + labelled(fields))


def function(result=None, **parameters):
    return define(b"\x40" + labelled(parameters) + (b"\0" + result if result else b"\1\0"))


def resource():
    return define(b"\x3f\x7f\0")


def own(at):
    return define(b"\x69" + number(at))


def borrow(at):
    return define(b"\x68" + number(at))


def equal_to(at):
    return TYPE + b"\0" + number(at)


def import_(text, description):
    return one(IMPORTS, b"\0" + name(text) + description)


def export(text, item):
    return one(EXPORTS, b"\0" + name(text) + item + b"\0")


def declare_export(text, description):
    return one(EXPORTS, b"\0" + name(text) + description)


def declared(sort, *definitions):
    """The type of an instance or of a component, from definitions of under 128 bytes."""
    codes = {CORE_TYPES: 0, TYPES: 1, ALIASES: 2, IMPORTS: 3, EXPORTS: 4}
    items = [bytes([codes[each[0]]]) + each[3:] for each in definitions]
    return define((b"\x42" if sort == INSTANCE else b"\x41") + listed(items))


def instantiate(at, **arguments):
    return one(INSTANCES, b"\0" + number(at) + labelled(arguments))


def instantiate_module(at, **instances):
    arguments = {label: b"\x12" + number(each) for label, each in instances.items()}
    return one(CORE_INSTANCES, b"\0" + number(at) + labelled(arguments))


def alias(sort, instance, text):
    is_core = sort in (CORE_FUNCTION, CORE_MEMORY)
    return one(ALIASES, sort + bytes([is_core]) + number(instance) + name(text))


def outer(sort, levels, at):
    return one(ALIASES, sort + b"\2" + number(levels) + number(at))


def lift(core_function, type_index, *options):
    return one(CANONS, b"\0\0" + number(core_function) + listed(options) + number(type_index))


def lower(at, *options):
    return one(CANONS, b"\1\0" + number(at) + listed(options))
