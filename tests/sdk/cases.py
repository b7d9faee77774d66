"""The Python SDK against a real server. Each `type: ignore` is a mistake that mypy must find."""

import io
import os
import signal
import time
import unittest
from typing import Annotated, Literal

from glovebox_sdk import ActionError, Glovebox, GloveboxError, ToolError, models, route

box = Glovebox()
SITE = os.environ["SITE"]
HELLO = f"http://{SITE}/hello.html"


class Sessions(unittest.TestCase):
    def test_a_session_ends_when_its_body_raises(self) -> None:
        with self.assertRaises(ZeroDivisionError), box.session(metadata={"a": 1}) as session:
            self.assertEqual(box.attach(session.id).info["metadata"], {"a": 1})
            raise ZeroDivisionError
        self.assertEqual(session.refresh()["end_reason"], "deleted")
        with self.assertRaisesRegex(RuntimeError, "has ended"):
            print(session.cdp_url)

    def test_a_session_pauses_and_rolls_back(self) -> None:
        with box.session() as session:
            taken = session.checkpoint()
            session.act({"type": "navigate", "url": HELLO})
            session.pause()
            self.assertEqual(session.info["state"], "paused")
            session.resume()
            session.roll_back(taken["id"])
            self.assertEqual(session.snapshot()["url"], "about:blank")

    def test_a_list_goes_through_all_pages(self) -> None:
        with box.session() as first, box.session() as second:
            ids = [one["id"] for one in box.sessions(state="running", limit=1)]
        self.assertEqual(ids, [second.id, first.id])

    def test_actions_change_the_page_and_a_failure_in_a_list_raises(self) -> None:
        with box.session() as session:
            self.assertEqual(session.act({"type": "navigate", "url": HELLO})["title"], "Hello")
            with self.assertRaises(ActionError) as caught:
                session.act(
                    [
                        {"type": "type", "ref": "input", "text": "Ada"},
                        {"type": "evaluate", "expression": "missing"},
                    ]
                )
            self.assertEqual((caught.exception.index, caught.exception.code), (1, "script_error"))
            self.assertIn("Ada", session.snapshot(filter="interactive")["text"])
            self.assertEqual(session.screenshot(full_page=True)[1:4], b"PNG")
            self.assertEqual(next(session.events())["type"], "session_started")
            with self.assertRaises(GloveboxError):
                session.act({"type": "navigate"})  # type: ignore[arg-type]

    def test_files_stream_and_keep_odd_names(self) -> None:
        name, content = "a b/100% #é?.bin", os.urandom(3 << 20)
        with box.session() as session:
            session.files.write(name, io.BytesIO(content))
            session.files.write("parts", iter([b"one ", b"two"]))
            self.assertEqual(b"".join(session.files.stream(name)), content)
            self.assertEqual(session.run("cat parts", language="bash")["stdout"], "one two")
            session.files.remove("parts")
            self.assertEqual(session.files.list(), [{"path": name, "size": len(content)}])
            with self.assertRaisesRegex(GloveboxError, "file_not_found"):
                next(session.files.stream("parts"))
            with self.assertRaises(ValueError):
                session.files.remove("a/../..")
            self.assertEqual(session.refresh()["state"], "running")


class Requests(unittest.TestCase):
    def test_a_refusal_has_its_code_rule_and_request_id(self) -> None:
        with box.session(network={"deny": [SITE]}) as session:
            with self.assertRaises(GloveboxError) as caught:
                session.act({"type": "navigate", "url": f"https://{SITE}/"})
            denial = next(one for one in session.events() if one["type"] == "network_denied")
        error = caught.exception
        self.assertEqual((error.status, error.code), (403, "network_denied"))
        self.assertEqual(error.rule, denial["rule"])
        self.assertTrue(error.request_id)

    def test_an_unknown_option_is_refused_by_name(self) -> None:
        with self.assertRaisesRegex(GloveboxError, "invalid_request.*colour"):
            box.session(colour="red")  # type: ignore[call-arg]

    def test_an_answer_that_is_no_problem_document_is_still_an_error(self) -> None:
        with Glovebox(f"http://{SITE}/", "key") as other:
            with self.assertRaises(GloveboxError) as caught:
                other.request("GET", "/v1/status")
        self.assertEqual((caught.exception.code, caught.exception.retry_after_s), ("http_error", 7))

    def test_any_route_can_be_called_and_no_other_host(self) -> None:
        status: models.Status = box.request("GET", "/v1/status")
        self.assertFalse(status["draining"])
        with box.send("GET", "/metrics") as response:
            self.assertIn(b"glovebox_pool_ready", response.read())
        self.assertEqual(route("/v1/tools/{}", "a/b?c"), "/v1/tools/a%2Fb%3Fc")
        with self.assertRaises(ValueError):
            box.request("GET", HELLO)
        with self.assertRaisesRegex(ValueError, "GLOVEBOX_API_KEY"):
            Glovebox(api_key="")


class Code(unittest.TestCase):
    def test_a_job_is_polled_to_its_end(self) -> None:
        run = box.run("sleep 1; echo late > out; exit 3", language="bash", wait_s=0)
        self.assertEqual((run["state"], run["exit_code"]), ("ended", 3))
        self.assertEqual(box.files(run).read("out"), b"late\n")

    def test_an_interrupted_wait_cancels_its_job_and_the_kernel_keeps_its_variables(self) -> None:
        with box.kernel(language="python") as kernel:
            kernel.files.write("n", "42")
            kernel.run("import time; n = open('n').read()")
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.alarm(2)
            with self.assertRaises(KeyboardInterrupt):
                kernel.run("time.sleep(600)", timeout_s=600, wait_s=0)
            self.assertEqual(kernel.run("print(n)")["stdout"], "42\n")
        with self.assertRaisesRegex(GloveboxError, "kernel_ended"):
            kernel.run("n")

    def test_code_sends_a_secret_by_its_placeholder(self) -> None:
        secret = box.secrets.put("door", value="open-sesame", hosts=[SITE], mode="proxy")
        code = f"""from urllib.request import Request, urlopen
headers = {{"authorization": "Bearer {secret["placeholder"]}"}}
print(urlopen(Request("http://{SITE}/bearer", headers=headers)).read().decode())"""
        self.assertEqual(box.run(code, language="python", secrets=["door"])["stdout"], "welcome\n")
        self.assertEqual([one["name"] for one in box.secrets.list()], ["door"])
        box.secrets.remove("door")
        self.assertEqual(box.secrets.list(), [])


class Tools(unittest.TestCase):
    def test_a_function_becomes_a_tool_that_runs_in_its_tier(self) -> None:
        @box.tools.register(tier="medium")
        async def share(
            amounts: Annotated[list[int], "In cents"],
            among: int | None = None,
            *,
            unit: Literal["c", "ct"] = "c",
        ) -> list[object]:
            """Splits a bill."""
            import os

            each = sum(amount for amount in amounts) // (1 if among is None else among)
            return [f"{each}{unit}", "SITE" in os.environ]

        self.assertEqual(share([10, 20], 3, unit="ct"), ["10ct", False])
        [declared] = box.tools.list()
        self.assertEqual(declared["description"], "Splits a bill.")
        self.assertEqual(declared["input_schema"]["required"], ["amounts"])
        amounts = {"type": "array", "items": {"type": "integer"}, "description": "In cents"}
        self.assertEqual(declared["input_schema"]["properties"]["amounts"], amounts)
        with self.assertRaisesRegex(GloveboxError, "invalid_request"):
            share(["ten"])  # type: ignore[list-item]
        with self.assertRaisesRegex(ToolError, "ZeroDivisionError") as caught:
            share([1], 0)
        self.assertEqual(caught.exception.run["tier"], "medium")
        box.tools.remove("share")
        self.assertEqual(box.tools.list(), [])

    def test_a_function_that_cannot_travel_is_refused_at_once(self) -> None:
        nearby = 1

        def leaning() -> object:
            return [time.time() + nearby for _ in range(2)]

        def binary(given: bytes) -> None: ...

        def nameless(*given: int) -> None: ...

        register = box.tools.register(description="A test")
        self.assertRaisesRegex(TypeError, "uses nearby, time from outside", register, leaning)
        self.assertRaisesRegex(TypeError, "has no .*bytes", register, binary)
        self.assertRaisesRegex(TypeError, "each have a name", register, nameless)
        self.assertRaisesRegex(TypeError, "plain `def`", register, lambda: 1)


unittest.main()
