def surname(full_name):
    return full_name.split()[-1]


def login(full_name):
    return full_name.strip().lower().replace(" ", ".")


class Register:
    def __init__(self, names):
        self.names = list(names)
        self.present = set()

    def arrive(self, name):
        self.present.add(name)

    def absent(self):
        return [name for name in self.names if name not in self.present]
