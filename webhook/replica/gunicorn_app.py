"""The gunicorn master: it starts the workers and the controller process, and restarts them.

The master is not patched by gevent. Each worker patches itself after the fork, and the controller
process never does.
"""

import threading
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter

from webhook import metrics
from webhook.replica.controller_process import ControllerProcess
from webhook.server.tls import ServingTls
from webhook.server.worker import Worker


class GunicornApp(BaseApplication):  # type: ignore[misc]
    def __init__(
        self,
        *,
        bind: str,
        workers: int,
        tls: ServingTls,
        application: Callable[[], WSGIApplication],
        controller: Callable[[threading.Event], None] | None,
    ) -> None:
        """Both callables run after the fork. The controller returns once its event is set."""
        self.tls, self.controller = tls, controller
        self.process_classes = [Worker] * workers + [ControllerProcess] * bool(controller)
        self._application = application
        self._settings = {
            "bind": bind,
            "workers": len(self.process_classes),
            "graceful_timeout": 20,
            "loglevel": "warning",
            "control_socket_disable": True,
            "post_fork": lambda master, process: metrics.count_as_process(master.starting),
            "child_exit": lambda master, process: master.forget(process.pid),
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        self.tick()
        return self._application()

    def run(self) -> None:
        metrics.share_between_processes(len(self.process_classes))
        _Master(self).run()

    def tick(self) -> None:
        metrics.set_certificate_expiry(self.tls.expires().timestamp())


class _Master(Arbiter):  # type: ignore[misc]
    """Each process has a number. Its replacement gets the same, and so its class and counters."""

    def __init__(self, app: GunicornApp) -> None:
        super().__init__(app)
        self._numbers: dict[int, int] = {}  # by pid

    def spawn_worker(self) -> Any:
        taken = {self._numbers[pid] for pid in self.WORKERS}
        self.starting = min(set(range(self.num_workers)) - taken)
        self.worker_class = self.app.process_classes[self.starting]
        pid = super().spawn_worker()
        self._numbers[pid] = self.starting
        return pid

    def forget(self, pid: int) -> None:
        number = self._numbers.pop(pid)
        metrics.forget_gauges(number)
        if self.app.process_classes[number] is ControllerProcess:
            metrics.publish_status(None)

    def _ignore_signal(self) -> None:
        """gunicorn would start more processes, or stop the controller as if it were a worker."""

    handle_hup = handle_ttin = handle_ttou = handle_usr2 = _ignore_signal
