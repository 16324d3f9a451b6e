import pytest
from shop import checkout, money
from shop.cart import Cart, Line
from shop.stock import Stock


def test_stock():
    stock = Stock()
    for name, quantity in (("a", 1), ("b", 7), ("a", 4), ("a", 5)):
        stock.add(name, quantity)
    stock.take("a", 4)
    stock.take("b", 7)
    assert [stock.available(name) for name in "abc"] == [6, 0, 0]
    for name, quantity in (("a", 7), ("c", 1)):
        with pytest.raises(ValueError, match="not enough"):
            stock.take(name, quantity)


def test_cart():
    cart = Cart()
    for line in (("a", 100, 3), ("b", 50, 2), ("c", 7, 1)):
        cart.add(*line)
    assert (cart.subtotal(), Line("x", 3, 5).cost()) == (407, 15)
    cart.remove("b")
    cart.remove("absent")
    assert [line.name for line in cart.lines] == ["a", "c"]


def test_checkout():
    assert [checkout.shipping(one) for one in (1, 4999, 5000, 5001)] == [499, 499, 0, 0]
    assert [money.as_dollars(one) for one in (5, 150, 12345)] == ["$0.05", "$1.50", "$123.45"]
    assert money.percent_of(250, 10) == 25
    cart = Cart()
    cart.add("a", 1250, 2)
    assert checkout.receipt(cart) == "Total: $34.99"
