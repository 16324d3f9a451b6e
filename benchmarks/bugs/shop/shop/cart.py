from dataclasses import dataclass


@dataclass
class Line:
    name: str
    price: int
    quantity: int

    def cost(self):
        return self.price * self.quantity


class Cart:
    def __init__(self):
        self.lines = []

    def add(self, name, price, quantity=1):
        self.lines.append(Line(name, price, quantity))

    def remove(self, name):
        self.lines = [line for line in self.lines if line.name != name]

    def subtotal(self):
        return sum(line.cost() for line in self.lines)
