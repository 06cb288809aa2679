"""Actions of clients that are slow, stall or leave."""

import time
from contextlib import ExitStack

from soak.client import Client, chunk, chunked_head, pieces
from soak.order import Order, check_refusal
from support.streams import member

LARGE_SIZE = (320, 240)  # For the filter's reply to outgrow a small socket buffer.


def leave(world, rng, sent, read_bytes=0, wait_s=0):
    with Client(world, rng, buffer_bytes=4096) as client:
        client.send(sent)
        assert len(client.file.read(read_bytes)) == read_bytes
        time.sleep(wait_s)
        if rng.random() < 0.5:
            client.reset_on_closing()


def any_request(world, rng):
    order = Order(world, rng)
    return order.request(order.item())


def exit_at_once(world, rng):
    leave(world, rng, b"")


def leave_in_head(world, rng):
    leave(world, rng, any_request(world, rng)[: rng.randint(1, 80)])


def leave_in_body(world, rng):
    request = any_request(world, rng)
    leave(world, rng, request[: rng.randrange(request.index(b"\r\n\r\n") + 4, len(request))])


def leave_in_work(world, rng):
    """While the item is decoded, queued, run or encoded, and maybe with more behind it."""
    requests = any_request(world, rng) * rng.randint(1, 2)
    leave(world, rng, requests, wait_s=rng.choice([0, 0.0003, 0.001, 0.003, 0.01]))


def leave_in_reply(world, rng):
    order = Order(world, rng, "filter", format="npz")
    request = order.request(order.model.good_item(rng, LARGE_SIZE))
    leave(world, rng, request, read_bytes=rng.randint(1, 20000))


def slow_sender(world, rng):
    order = Order(world, rng)
    item = order.item()
    request = order.request(item)
    with Client(world, rng) as client:
        for piece in pieces(rng, request[:150], 5) + pieces(rng, request[150:], 5):
            client.send(piece)
            time.sleep(0.01)
        order.check(item, client.reply())


def slow_reader(world, rng):
    order = Order(world, rng, "filter", format="npz")
    item = order.model.good_item(rng, LARGE_SIZE)
    with Client(world, rng, buffer_bytes=32768) as client:
        client.send(order.request(item))
        client.file.peek(1)
        time.sleep(0.15)
        order.check(item, client.reply())


def half_closed(world, rng):
    order = Order(world, rng)
    item = order.item()
    with Client(world, rng) as client:
        client.send(order.request(item))
        client.half_close()
        order.check(item, client.reply())
        assert client.is_closed()


def cut_short(world, rng):
    order = Order(world, rng, "swapped")
    request = order.request(order.item())
    with Client(world, rng) as client:
        client.send(request[: rng.randrange(1, len(request))])
        client.half_close()
        check_refusal(world, client.reply(), "bad_request")


def stalled(world, rng):
    """Four at once, since each takes the whole of the daemon's timeout."""
    order = Order(world, rng, "swapped")
    item = order.item()
    with ExitStack() as stack:
        idle, in_head, in_body, in_stream = (
            stack.enter_context(Client(world, rng)) for _ in range(4)
        )
        in_head.send(order.request(item)[:40])
        in_body.send(order.request(item)[:-1])
        in_stream.send(chunked_head(world, order.query) + chunk(member("0", item.body)))
        assert idle.is_closed()
        check_refusal(world, in_head.reply(), "request_timeout")
        check_refusal(world, in_body.reply(), "request_timeout")
        assert order.check_stream([item], in_stream.reply(), "request_timeout") == [None]
