class Stock:
    def __init__(self):
        self.counts = {}

    def add(self, name, quantity):
        self.counts[name] = self.counts.get(name, 0) + quantity

    def take(self, name, quantity):
        if quantity > self.available(name):
            raise ValueError(f"not enough {name}")
        self.counts[name] -= quantity

    def available(self, name):
        return self.counts.get(name, 0)
