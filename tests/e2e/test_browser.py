"""The browser client on a shop's own origin, and the demo shop, in Chromium."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from flask import Flask
from playwright.sync_api import expect

from app.console import demo
from tests.support.browser import chromium, page  # noqa: F401
from tests.support.client import Client
from tests.support.shop import running_shop
from tests.support.stack import deployment

# ruff: noqa: F811

ORDERS = "**/v1/sales/*/orders"


@pytest.fixture(scope="module")
def shop():
    with running_shop() as shop:
        yield shop


@pytest.fixture(scope="module")
def client(servers, shop):
    settings = {"SURGEGATE_DEMO": "true", "SURGEGATE_CORS_ORIGINS": shop.url, "SURGEGATE_WEB_WORKERS": "1"}
    with deployment(servers, ("relay", "consumer"), settings) as fleet:
        yield Client(fleet)


@pytest.fixture
def visit(page, client, shop):
    """Load the shop's page, with `gate` ready. Each call for a token gets the next one, or else the last."""

    def load(*tokens):
        page.goto(shop.url)
        page.add_script_tag(url=f"{client.fleet.url}/v1/client.js")
        page.evaluate(
            """([url, tokens]) => {
                window.gate = new Surgegate({url, token: async () => tokens.length > 1 ? tokens.shift() : tokens[0]});
            }""",
            [client.fleet.url, list(tokens or [client.token("änn?>")])],
        )

    return load


def test_a_purchase_whose_answer_was_lost_keeps_its_key_across_a_reload(page, client, visit):
    sale = client.new_sale(per_buyer_limit=9)

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    visit()
    page.route(ORDERS, lose_the_answer)
    page.evaluate("sale => new Promise(onWait => gate.buy(sale, {quantity: 2, onWait}))", sale)
    visit(client.token("someone else"))
    page.unroute_all(behavior="ignoreErrors")
    assert page.evaluate("sale => gate.resume(sale)", sale) is None

    visit()
    order = page.evaluate("sale => gate.resume(sale)", sale)
    assert (order["status"], order["quantity"], client.stored(sale)) == ("confirmed", 2, 1)
    assert page.evaluate("sale => gate.resume(sale)", sale) is None

    one, other = page.evaluate("sale => Promise.all([gate.buy(sale), gate.buy(sale)])", sale)
    assert one["id"] == other["id"] != order["id"]
    assert client.stored(sale) == 2


def test_the_client_waits_out_retry_after_and_tries_again_with_its_key(page, client, visit):
    sale, posts = client.new_sale(), []
    client.rule("PUT", "/circuit", {"state": "open", "sale": sale})
    visit()
    page.on("request", lambda request: request.method == "POST" and posts.append(request))

    wait = page.evaluate("sale => new Promise(onWait => { window.bought = gate.buy(sale, {onWait}) })", sale)
    client.rule("PUT", "/circuit", {"state": "auto", "sale": sale})

    assert page.evaluate("bought")["status"] == "confirmed"
    assert wait == {"code": "circuit_open", "waitMs": 1000 * int(posts[0].response().headers["retry-after"])}
    assert posts[1].timing["startTime"] - posts[0].timing["startTime"] >= wait["waitMs"] - 10
    assert len({post.headers["idempotency-key"] for post in posts}) == 1


def test_an_expired_token_is_renewed_once_and_a_refusal_is_thrown_with_its_code(page, client, visit):
    sale, expired = client.new_sale(stock=0), client.token("ann", exp=int(time.time()) - 60)
    attempt = "sale => gate.buy(sale).catch(error => [error.name, error.code, localStorage.length])"

    visit(expired)
    assert page.evaluate(attempt, sale) == ["Refusal", "token_expired", 1]
    visit(expired, client.token("ann"))
    assert page.evaluate(attempt, sale) == ["Refusal", "sold_out", 0]


def test_the_demo_follows_a_202_until_it_is_confirmed_and_then_pays_and_cancels(page, client):
    title = "<img src=x onerror=alert(1)> & co"
    sale = client.new_sale(title=title, sku="<i>1</i>", per_buyer_limit=2)
    page.goto(f"{client.fleet.url}/demo/?sale={sale}")
    expect(page.locator("h1")).to_have_text(title)
    client.bought(sale, "another buyer")
    expect(page.locator("#remaining")).to_have_text("9")
    newest = page.locator("#orders > li").first

    with client.mysql(autocommit=False) as lock:
        lock.query(f"SELECT 1 FROM sales WHERE id = '{sale}' FOR UPDATE")
        with page.expect_response(re.compile(r"/orders/\w{32}$")) as poll:
            page.click("#buy")
        assert poll.value.json()["status"] == "accepted"
        expect(newest).to_have_attribute("data-status", "accepted")
    expect(newest).to_have_attribute("data-status", "confirmed")
    expect(newest).to_contain_text("1 × <i>1</i>, $19.99")
    newest.get_by_role("button", name="Pay").click()
    expect(newest).to_have_attribute("data-status", "paid")

    page.click("#buy")
    expect(newest).to_have_attribute("data-status", "confirmed")
    page.click("#buy")
    expect(page.locator("#notice")).to_have_text("You have as many as one buyer may.")
    newest.get_by_role("button", name="Cancel").click()
    expect(newest).to_have_attribute("data-status", "cancelled")
    expect(page.locator("#remaining")).to_have_text("8")


def test_the_countdown_goes_by_the_servers_clock(page, client):
    sale = client.new_sale(starts_at=(datetime.now(UTC) + timedelta(minutes=30)).isoformat())
    page.clock.set_system_time(datetime.now(UTC) + timedelta(hours=5))
    page.goto(f"{client.fleet.url}/demo/?sale={sale}")

    expect(page.locator("#clock")).to_have_text(re.compile(r"00:(29|30):\d\d"))
    expect(page.locator("#buy")).to_be_disabled()

    page.click("#drop")
    expect(page.locator("h1")).to_have_text("Midnight runners")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "shop.example"},
        {"Host": "localhost.shop.example"},
        {"Host": "["},
        {"Origin": "https://shop.example"},
        {"X-Forwarded-For": "203.0.113.9"},
    ],
)
def test_the_demo_gives_no_token_to_another_host_site_or_proxy(client, headers):
    assert client.call("POST", "/demo/token", {"buyer": "ann"}).status == 200
    assert client.call("POST", "/demo/token", {"buyer": "ann"}, headers=headers).code == (403, "local_only")


@pytest.mark.parametrize(("peer", "status"), [("127.0.0.1", 200), ("::1", 200), ("203.0.113.9", 403), ("", 403)])
def test_the_demo_serves_only_peers_on_loopback(peer, status):
    app = Flask(__name__)
    app.register_blueprint(demo.pages)
    with app.test_client().get("/demo/", environ_base={"REMOTE_ADDR": peer}) as response:
        assert response.status_code == status
