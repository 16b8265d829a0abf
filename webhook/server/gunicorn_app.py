"""One replica under gunicorn: the workers, and a companion process that is supervised like them."""

import threading
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication

from webhook import metrics
from webhook.server.metrics import forget_process
from webhook.server.tls import ServingTls
from webhook.server.worker import Worker


class Replica(BaseApplication):  # type: ignore[misc]
    def __init__(
        self,
        *,
        bind: str,
        workers: int,
        tls: ServingTls,
        application: Callable[[], WSGIApplication],
        companion: Callable[[threading.Event], None] | None,
    ) -> None:
        """Both callables run after the fork. The companion returns once its event is set."""
        self.tls, self.companion = tls, companion
        self._application = application
        self._settings = {
            "bind": bind,
            "workers": workers + bool(companion),
            "worker_class": Worker,
            "graceful_timeout": 20,
            "loglevel": "warning",
            "control_socket_disable": True,
            "pre_fork": self._cast,
            "child_exit": lambda arbiter, worker: forget_process(worker.pid),
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        self.tick()
        return self._application()

    def tick(self) -> None:
        metrics.set_certificate_expiry(self.tls.expires().timestamp())

    def _cast(self, arbiter: Any, worker: Worker) -> None:
        has_controller = any(each.companion for each in arbiter.WORKERS.values())
        worker.companion = bool(self.companion) and not has_controller
