from tests.pins import PINS

for path, module in PINS.items():
    path.write_text("".join(f"{line}\n" for line in module.lines()))
