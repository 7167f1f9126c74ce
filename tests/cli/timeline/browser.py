"""Drives headless Chromium over its DevTools pipe, with the standard library alone."""
import base64
import fcntl
import json
import os
import select
import shutil
import subprocess
import tempfile

KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36,
             "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


class Browser:
    def __init__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        their_input, self.output = os.pipe()
        self.input, their_output = os.pipe()

        def use_descriptors_3_and_4():
            high = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10)
                    for end in (their_input, their_output)]
            os.dup2(high[0], 3)
            os.dup2(high[1], 4)

        self.process = subprocess.Popen(
            [find_chromium(), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             "--disable-dev-shm-usage", "--hide-scrollbars", "--remote-debugging-pipe",
             "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={self.profile.name}",
             *(["--no-sandbox"] if os.geteuid() == 0 else []), "about:blank"],
            preexec_fn=use_descriptors_3_and_4, close_fds=False,
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        os.close(their_input)
        os.close(their_output)
        self.unread = b""
        self.calls = 0
        self.events = []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        # Chromium ends when its pipe closes.
        os.close(self.output)
        os.close(self.input)
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            ready = select.select([self.input], [], [], 120)[0]
            more = os.read(self.input, 1 << 20) if ready else b""
            if not more:
                raise RuntimeError("Chromium does not answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        os.write(self.output, json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, scheme="light", width=1200, height=900, scripts=True):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['result']}")
        return answer["result"].get("value")

    def texts(self, selector):
        """What a reader sees of each visible match, with white space made single."""
        found = self.value(f"[...document.querySelectorAll({json.dumps(selector)})]"
                           ".filter(e => e.checkVisibility()).map(e => e.innerText)")
        return [" ".join(text.split()) for text in found]

    def press(self, *keys):
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                          windowsVirtualKeyCode=KEY_CODES.get(key, 0))

    def click(self, selector):
        """With the mouse, in the middle of the first match."""
        place = self.value(f"""(() => {{
          const target = document.querySelector({json.dumps(selector)});
          target.scrollIntoView({{block: "center"}});
          const box = target.getBoundingClientRect();
          return {{x: box.x + box.width / 2, y: box.y + box.height / 2}};
        }})()""")
        for kind in ("mouseMoved", "mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def screenshot(self, path):
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        picture = self.call("Page.captureScreenshot", captureBeyondViewport=True,
                            clip={**size, "scale": 1})
        path.write_bytes(base64.b64decode(picture["data"]))
