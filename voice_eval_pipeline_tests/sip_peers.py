"""Debian's baresip as an agent, behind Kamailio as a trunk that asks for a digest. Both are on loopback."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import numpy as np
import soundfile

from voice_eval_pipeline_tests.project import wait_for
from voice_eval_pipeline_tests.voices import voice

LOGIN = "tester:made up;1"
KAMAILIO = """
children=1
tcp_children=1
dns=no
rev_dns=no
auto_aliases=no
enable_tls=yes
log_stderror=yes
listen=udp:127.0.0.1:{port}
listen=tcp:127.0.0.1:{port}
listen=tls:127.0.0.1:{tls_port}
{modules}
modparam("tls", "tls_method", "TLSv1.2+")
modparam("tls", "certificate", "{folder}/trunk.pem")
modparam("tls", "private_key", "{folder}/trunk.key")

request_route {{
    if (has_totag()) {{
        if (loose_route() || (is_method("ACK") && t_check_trans())) t_relay();
        exit;
    }}
    if (!pv_proxy_authenticate("test", "made up;1", "0") || $au != "tester") {{
        proxy_challenge("test", "0");
        exit;
    }}
    consume_credentials();
    xlog("L_ERR", "INVITE over $proto for loan $hdr(X-loan)\\n");
    if ($rU == "busy") {{
        sl_send_reply("486", "Busy Here");
        exit;
    }}
    if ($rU == "moved") {{
        append_to_reply("Contact: <sip:agent@127.0.0.1:{agent_port}>\\r\\n");
        sl_send_reply("302", "Moved");
        exit;
    }}
    record_route();
    $ru = "sip:agent@127.0.0.1:{agent_port};transport=udp";
    t_relay();
}}
"""
BARESIP = """
sip_listen 127.0.0.1:{port}
net_interface 127.0.0.1
dns_server 127.0.0.1:{unused_port}
ctrl_tcp_listen 127.0.0.1:{control_port}
audio_source aufile,{folder}/speech.wav
audio_player aubridge,sink
module_path /usr/lib/baresip/modules
module g711.so
module aufile.so
module aubridge.so
module srtp.so
module_app account.so
module_app menu.so
module_app ctrl_tcp.so
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command, log, port):
    """Yields once the program listens on that port."""

    def listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        log.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process,
    ):
        try:
            wait_for(listening, seconds=30, every=0.05)
            yield
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


class Agent:
    """Answers, and speaks from 1.5 s to 2.5 s. `events` are baresip's own."""

    def __init__(self, control):
        self._control, self.events = control, []
        # By the type of an event: commands, each after the seconds to wait.
        self.reactions = {}
        threading.Thread(target=self._read, daemon=True).start()

    def seen(self, kind):
        return [event for event in self.events if event.get("type") == kind]

    def _command(self, command, params=""):
        text = json.dumps({"command": command, "params": params})
        with suppress(OSError):
            self._control.sendall(f"{len(text)}:{text},".encode())

    def _read(self):
        with suppress(OSError, ValueError), self._control.makefile("rb") as stream:
            while True:
                length = int(b"".join(iter(lambda: stream.read(1) or b":", b":")))
                self.events.append(event := json.loads(stream.read(length + 1)[:-1]))
                for seconds, *command in self.reactions.pop(event.get("type"), ()):
                    threading.Timer(seconds, self._command, command).start()


@contextmanager
def baresip(folder, port, account=""):
    control_port = free_port()
    soundfile.write(folder / "speech.wav", np.pad(voice(1000), (12_000, 480_000)), 8000, "PCM_16")
    config = BARESIP.format(port=port, unused_port=free_port(), control_port=control_port, folder=folder)
    (folder / "config").write_text(config)
    (folder / "accounts").write_text(f"<sip:agent@127.0.0.1>;regint=0;answermode=auto{account}\n")
    with (
        running(["baresip", "-f", folder], folder / "baresip.log", control_port),
        socket.create_connection(("127.0.0.1", control_port)) as control,
    ):
        yield Agent(control)


class Trunk:
    def __init__(self, folder):
        self.folder, self.certificate = folder, folder / "trunk.pem"
        self.port, self.tls_port, self.agent_port = free_port(), free_port(), free_port()

    def url(self, transport="udp", user="agent", host="127.0.0.1"):
        return f"sip:{user}@{host}:{self.tls_port if transport == 'tls' else self.port};transport={transport}"

    @property
    def log(self):
        return (self.folder / "kamailio.log").read_text()


@contextmanager
def kamailio(folder):
    trunk = Trunk(folder)
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=trunk -keyout trunk.key -out trunk.pem"
    )
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names], cwd=folder, check=True, capture_output=True)
    modules = ["tls", "tm", "sl", "rr", "pv", "textops", "siputils", "auth", "xlog"]
    loaded = "\n".join(f'loadmodule "{name}.so"' for name in modules)
    (folder / "kamailio.cfg").write_text(KAMAILIO.format(modules=loaded, **vars(trunk)))
    command = ["/usr/sbin/kamailio", "-DD", "-E", "-f", folder / "kamailio.cfg", "-Y", folder, "-w", folder]
    with running(command, folder / "kamailio.log", trunk.port):
        yield trunk
