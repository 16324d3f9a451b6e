from . import rates
from .money import as_dollars, percent_of


def shipping(subtotal):
    return 0 if subtotal >= rates.FREE_SHIPPING_FROM else rates.SHIPPING


def total(cart):
    subtotal = cart.subtotal()
    return subtotal + percent_of(subtotal, rates.TAX_PERCENT) + shipping(subtotal)


def receipt(cart):
    return f"Total: {as_dollars(total(cart))}"
