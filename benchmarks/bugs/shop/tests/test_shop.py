import unittest

from shop import checkout
from shop.cart import Cart
from shop.stock import Stock


def cart_of(price, quantity=1):
    cart = Cart()
    cart.add("tea", price, quantity)
    return cart


class StockTest(unittest.TestCase):
    def setUp(self):
        self.stock = Stock()
        self.stock.add("tea", 3)

    def test_deliveries_add_up(self):
        self.stock.add("tea", 2)
        self.assertEqual(self.stock.available("tea"), 5)

    def test_all_can_be_taken(self):
        self.stock.take("tea", 3)
        self.assertEqual(self.stock.available("tea"), 0)

    def test_no_more_can_be_taken(self):
        with self.assertRaises(ValueError):
            self.stock.take("tea", 4)


class CartTest(unittest.TestCase):
    def test_subtotal(self):
        self.assertEqual(cart_of(250, 4).subtotal(), 1000)

    def test_remove(self):
        cart = cart_of(250)
        cart.add("jam", 400)
        cart.remove("tea")
        self.assertEqual([line.name for line in cart.lines], ["jam"])


class CheckoutTest(unittest.TestCase):
    def test_small_order(self):
        self.assertEqual(checkout.total(cart_of(1000)), 1699)

    def test_free_shipping(self):
        self.assertEqual(checkout.total(cart_of(5000)), 6000)

    def test_receipt(self):
        self.assertEqual(checkout.receipt(cart_of(10000)), "Total: $120.00")
