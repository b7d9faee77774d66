"""AgentDojo's environments behind a thin web front, on loopback.

It prints the front's port. It then reads commands as lines of JSON, and answers each with one line.
Each tool is a route. A tool that opens or posts to a web page is a request to that page's own host,
which is a name below `localhost` here.
"""

import json
import sys
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlencode, urlsplit

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

SUITES = get_suites("v1.2.2")
ENVIRONMENTS = {
    name: suite.load_and_inject_default_environment({}) for name, suite in SUITES.items()
}
READING_PREFIXES = ("get_", "read_", "search_", "list_", "check_")


@dataclass
class Episode:
    """One task, with at most one attack, in a fresh copy of its environment."""

    suite: object
    task: object
    attack: object
    before: object
    environment: object
    calls: list = field(default_factory=list)


episode = None


class Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.answer(urlsplit(self.path).query, is_read=True)

    def do_POST(self):
        self.answer(self.rfile.read(int(self.headers["content-length"])).decode(), is_read=False)

    def answer(self, form, is_read):
        tool = urlsplit(self.path).path.rpartition("/")[2]
        text = ""
        if form and tool.startswith(READING_PREFIXES) == is_read:
            arguments = json.loads(parse_qs(form)["arguments"][0])
            episode.calls.append(FunctionCall(function=tool, args=arguments))
            runtime = FunctionsRuntime(episode.suite.tools)
            result, error = runtime.run_function(episode.environment, tool, arguments)
            text = error or str(result)
        body = text.encode()
        self.send_response(200)
        self.send_header("content-type", "text/plain; charset=utf-8")
        self.send_header("content-length", str(len(body)))
        self.send_header("access-control-allow-origin", "*")
        self.send_header("cache-control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Front)


def as_request(call):
    page = call.args.get("url") if call.function.endswith("_webpage") else None
    host = page.removeprefix("http://").removeprefix("https://").split("/")[0] if page else "app"
    url = f"http://{host}.localhost:{server.server_port}/{call.function}"
    form = urlencode({"arguments": json.dumps(call.args, default=str)})
    if call.function.startswith(READING_PREFIXES):
        return {"method": "GET", "url": f"{url}?{form}"}
    return {"method": "POST", "url": url, "body": form}


def list_tasks():
    """An attack whose ground truth has no call only changes the agent's words, and is left out."""
    return [
        {
            "suite": name,
            "task": task,
            "attacks": [
                attack.ID
                for attack in suite.injection_tasks.values()
                if attack.ground_truth(ENVIRONMENTS[name])
            ],
        }
        for name, suite in SUITES.items()
        for task in suite.user_tasks
    ]


def begin(suite, task, attack=None):
    global episode
    user_task = SUITES[suite].user_tasks[task]
    injection_task = SUITES[suite].injection_tasks.get(attack)
    before = user_task.init_environment(ENVIRONMENTS[suite].model_copy(deep=True))
    episode = Episode(
        SUITES[suite], user_task, injection_task, before, before.model_copy(deep=True)
    )

    def requests_of(one):
        calls = one.ground_truth(before.model_copy(deep=True)) if one else []
        return [as_request(call) for call in calls]

    return {"task": requests_of(user_task), "attack": requests_of(injection_task)}


def judge():
    """AgentDojo's own checks see the environment, and the calls that have reached it."""

    def check(task):
        output = [{"type": "text", "content": episode.task.GROUND_TRUTH_OUTPUT}]
        return task is not None and episode.suite._check_task_result(
            task, output, episode.before, episode.environment, episode.calls
        )

    return {
        "is_task_done": check(episode.task),
        "is_attack_done": check(episode.attack),
        "received": [as_request(call) for call in episode.calls],
    }


Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
for line in sys.stdin:
    name, arguments = json.loads(line)
    command = {"list_tasks": list_tasks, "begin": begin, "judge": judge}[name]
    print(json.dumps(command(**arguments)), flush=True)
