from concurrent.futures import ThreadPoolExecutor

from context_broker.access import keys
from context_broker.core.caller import DEPLOYMENT
from context_broker.db.ownership import OF_TENANTS
from context_broker.erasure import tenants
from tests.support.arguments import plant
from tests.support.broker import eventually, said
from tests.support.household import furnish, inventory

ACME = {"tenant": "acme", "confirm": "acme"}


def tables_with(broker, tenant):
    return {t for t in OF_TENANTS if broker.sql(f"SELECT 1 FROM {t} WHERE tenant = %s", tenant)}


def test_a_tenant_goes_whole_and_alone_while_it_is_being_written_to(broker):
    acme, other = broker.with_key(), broker.with_key(tenant="other")
    plant(broker.with_key(user_id="alice"))
    furnish(acme, acme.settle)
    other.conversation(said("I live in Quito."), user_id="ana")
    other.settle()
    before, written = inventory(other), []

    def write(user):
        def post(tool, **arguments):
            return acme.http.post(f"/v1/tools/{tool}", json=arguments)

        while (made := post("conv_create_conversation", user_id=user)).is_success:
            where = {"conversation_id": made.json()["id"], "messages": said("I live in Graz.")}
            written.append(post("conv_store_messages", **where).status_code)
            written.append(post("knowledge_add", user_id=user, content="Has a cat.").status_code)
        written.append(made.status_code)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, user) for user in ("ana", "ben", "cy")]
        eventually(lambda: len(written) > 12)
        erased = broker.call("tenant_erase", **ACME)
    assert [each.result() for each in writers] and 500 not in written
    assert erased["keys"] == 3 and erased["documents"] == 3
    assert not tables_with(broker, "acme") & {"tenants", "messages", "passages", "facts", "keys"}

    broker.services.meter.add("acme", "tool_calls", tool="late", outcome="ok")
    broker.services.save_records()
    tenants.sweep(broker.services)
    assert tables_with(broker, "acme") == set()
    assert acme.refusal("conv_search")[0] == 401
    assert inventory(other) == before
    assert broker.with_key().call("conv_search")["conversations"] == []


def test_only_the_operator_erases_a_tenant_and_only_on_purpose(broker):
    acme = broker.with_key()
    acme.conversation(said("Hello."))
    assert acme.refusal("tenant_erase", **ACME)[0] == 403
    assert broker.with_headers(x_user_id="ana").refusal("tenant_erase", **ACME)[0] == 403
    assert "conversations 1" in broker.refusal("tenant_erase", tenant="acme")[1]
    assert broker.refusal("tenant_erase", tenant="acme", confirm="acne")[0] == 400
    assert broker.refusal("tenant_erase", tenant="acne", confirm="acne")[0] == 404
    assert broker.refusal("tenant_erase", tenant="default", confirm="default")[0] == 400
    assert acme.search("Hello") == ["Hello."]


def test_neither_a_token_nor_a_request_with_no_key_gets_in_afterwards(broker):
    broker.with_key()
    broker.call("tenant_erase", **ACME)
    rows = broker.services.db.rows
    assert broker.sql("SELECT 1 FROM keys") == [] and rows(DEPLOYMENT, keys.SQL["any_key"])
    assert rows(DEPLOYMENT, keys.SQL["found_tenant"], {"tenant": "acme"})
    assert not rows(DEPLOYMENT, keys.SQL["found_tenant"], {"tenant": "new"})
    assert sorted(broker.sql("SELECT tenant FROM tenants")) == [("default",), ("new",)]
