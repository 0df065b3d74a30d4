"""The real clients. Making one points it at the scripted model, through both its files and `sandbox.env`.

Make them before running the installer. For a headless run, that is all; `open` gives an interactive window.
"""

import json
import re
import uuid

import tomlkit

from tests.rig.sandbox import CLIENT_PROGRAMS
from tests.rig.script import Say
from tests.rig.window import Window

KEY = "made-up-key-for-the-scripted-model"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Client:
    name = program = ""
    # Regular expressions for the screen: the client takes input; a turn is running; the input box's first line.
    ready = busy = input_line = ""
    arguments = ()
    escapes = 1
    resume_option = "--resume"
    clear_command, compact_command, compacted = "/clear", "/compact", ""

    def __init__(self, sandbox, model):
        self.sandbox, self.model, self.home = sandbox, model, sandbox.home
        sandbox.expose("node")
        sandbox.expose(self.program)
        self.configure()
        self.trust(sandbox.project)

    def configure(self):
        raise NotImplementedError

    def trust(self, folder):
        """Answer the question about trusting a folder in advance."""

    def open(self, *arguments, cwd=None, env=None, wait=True):
        """Start the interactive client. With `wait=False`, call `wait_ready` later, so that several start at once."""
        cwd = cwd or self.sandbox.project
        if cwd != self.sandbox.project:
            self.trust(cwd)
        window = Window(self, [self.program, *(arguments or ()), *self.arguments], cwd, env or {})
        if wait:
            self.wait_ready(window)
        return window

    def wait_ready(self, window):
        window.wait_for(re.compile(self.ready))

    def resume(self, session, *arguments, **options):
        window = self.open(self.resume_option, session, *arguments, **options)
        window.session = session
        return window

    def turn(self, window, text, steps):
        end, last = f"Finished {uuid.uuid4().hex[:6]}.", []
        self.model.on(text, *steps, lambda request: last.append(request) or Say(end), client=self.name)
        window.prompt(text)
        window.wait_for(end)
        window.wait_idle()
        window.session = last[0].session
        return last[0]

    def clear(self, window):
        window.prompt(self.clear_command)
        window.until(lambda: "Finished" not in window.screen(), "the screen to clear")
        self.wait_ready(window)

    def compact(self, window):
        window.prompt(self.compact_command)
        window.wait_for(re.compile(self.compacted))
        window.wait_idle()

    def is_relaunch(self, child):
        """Whether this child of the window's process is the client itself, behind a launcher."""
        return False


class ClaudeCode(Client):
    name, program = "claude-code", "claude"
    ready, busy, input_line = "❯", "esc to interrupt", r"─ *\n❯(.*)"  # noqa: RUF001
    # The default mode asks a classifier, which a script cannot stand in for.
    arguments = ("--permission-mode", "manual")
    compacted = "Compacted"

    def configure(self):
        env = {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": "0"}
        env |= dict.fromkeys(("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"), "1")
        env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        self.sandbox.env |= env
        write(self.home / ".claude/settings.json", json.dumps({"env": env, "promptSuggestionEnabled": False}, indent=2))
        state = {"hasCompletedOnboarding": True, "theme": "dark", "customApiKeyResponses": {"approved": [KEY[-20:]]}}
        write(self.home / ".claude.json", json.dumps(state, indent=2))

    def trust(self, folder):
        state = json.loads((self.home / ".claude.json").read_text())
        state.setdefault("projects", {}).setdefault(str(folder), {})["hasTrustDialogAccepted"] = True
        write(self.home / ".claude.json", json.dumps(state, indent=2))


class Codex(Client):
    name = program = "codex"
    ready, busy, input_line = " · [/~]", "esc to interrupt", "^›(.*)$"  # noqa: RUF001
    resume_option = "resume"
    compacted = "(?i)context compacted"

    def configure(self):
        provider = {"name": "scripted", "base_url": f"{self.model.url}/v1", "wire_api": "responses"}
        config = {
            "model_provider": "scripted",
            "check_for_update_on_startup": False,
            "model_providers": {"scripted": provider | {"request_max_retries": 0, "stream_max_retries": 0}},
            "analytics": {"enabled": False},
        }
        write(self.home / ".codex/config.toml", tomlkit.dumps(config))
        # Its daemon runs from a 400 MB copy of the package. A link spares the copy, and the updater that comes with it.
        package = next(CLIENT_PROGRAMS.parent.glob("@openai/codex-*/vendor/*")).resolve()
        current = self.home / ".codex/packages/app-server-daemon/current"
        current.parent.mkdir(parents=True, exist_ok=True)
        current.symlink_to(package)

    def trust(self, folder):
        path = self.home / ".codex/config.toml"
        config = tomlkit.parse(path.read_text())
        config.setdefault("projects", tomlkit.table(True))[str(folder)] = {"trust_level": "trusted"}
        write(path, tomlkit.dumps(config))

    def is_relaunch(self, child):
        return child.name() == "codex"


class Opencode(Client):
    name = program = "opencode"
    ready, busy, input_line = r"ctrl\+p", r"esc (again to )?interrupt", r"┃(.*)\n(?:.*┃.*\n){2}.*╹"
    escapes = 2
    resume_option = "-s"
    clear_command, compacted = "/new", "Some work was done"

    def configure(self):
        switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
        self.sandbox.env |= {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": KEY},
            "models": {"m": {"tool_call": True, "limit": {"context": 200000, "output": 4096}}},
        }
        config = {"model": "scripted/m", "small_model": "scripted/m", "autoupdate": False, "share": "disabled"}
        config |= {"enabled_providers": ["scripted"], "provider": {"scripted": provider}}
        folder = self.home / ".config/opencode"
        write(folder / "opencode.json", json.dumps({"$schema": "https://opencode.ai/config.json", **config}, indent=2))
        # With any plugin present it would first fetch this package from npm.
        (folder / "node_modules").mkdir(exist_ok=True)
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        write(folder / "package-lock.json", json.dumps(lock))


class Gemini(Client):
    name = program = "gemini"
    ready, busy, input_line = "Type your message", "esc to cancel", r"^ [>*] (.*)\n(?:.*\n){1,2} workspace"
    compact_command, compacted = "/compress", "compressed from"

    def configure(self):
        env = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        self.sandbox.env |= env
        write(self.home / ".gemini/.env", "".join(f"{name}={value}\n" for name, value in env.items()))
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "model": {"name": "gemini-2.5-pro"},
            "tools": {"useRipgrep": False},
        }
        write(self.home / ".gemini/settings.json", json.dumps(settings, indent=2))

    def open(self, *arguments, env=None, **options):
        # Its requests name no session, so a key of its own tells each window apart.
        return super().open(
            *arguments, env={"GEMINI_API_KEY": f"window-{uuid.uuid4().hex[:8]}", **(env or {})}, **options
        )

    def is_relaunch(self, child):
        return child.name() == "node"


class Copilot(Client):
    name = program = "copilot"
    ready, busy, input_line = r"\? help", r"Working.* esc|Compacting", "^❯(.*)$"  # noqa: RUF001
    escapes = 2
    compacted = "Compaction completed"

    def configure(self):
        self.sandbox.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_MODEL": "m",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/copilot",
            "COPILOT_PROVIDER_API_KEY": KEY,
            # It unpacks 235 MB of itself on first use, so all sandboxes share that copy.
            "COPILOT_CACHE_HOME": str(CLIENT_PROGRAMS.parent / ".cache" / "copilot"),
        }
        write(self.home / ".copilot/config.json", json.dumps({"trustedFolders": [str(self.sandbox.root)]}))

    def is_relaunch(self, child):
        return True


class KimiCode(Client):
    name, program = "kimi-code", "kimi"
    ready, busy, input_line = "context:", "[🌑-🌘]|[⠁-⣿] ", "│ >(.*?)│"
    resume_option = "--session"
    clear_command, compacted = "/new", "(?i)compaction complete"

    def configure(self):
        switches = "KIMI_DISABLE_TELEMETRY", "KIMI_CODE_NO_AUTO_UPDATE", "KIMI_CODE_TRUST_WORKSPACE"
        self.sandbox.env |= dict.fromkeys(switches, "1")
        config = {
            "default_model": "scripted",
            "telemetry": False,
            "providers": {"scripted": {"type": "openai", "base_url": f"{self.model.url}/kimi", "api_key": KEY}},
            "models": {
                name: {"provider": "scripted", "model": name, "max_context_size": 200000}
                for name in ("scripted", "small")
            },
        }
        write(self.home / ".kimi-code/config.toml", tomlkit.dumps(config))


class Qwen(Client):
    """It has no adapter, and stands for any agent that speaks ACP."""

    name = program = "qwen"

    def configure(self):
        self.sandbox.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{self.model.url}/qwen", "OPENAI_MODEL": "m"}
        settings = {
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "openai"}},
            # With these it makes requests of its own after each turn.
            "memory": {"enableManagedAutoMemory": False},
            "ui": {"enableFollowupSuggestions": False},
        }
        write(self.home / ".qwen/settings.json", json.dumps(settings, indent=2))


CLIENTS = {client.name: client for client in (ClaudeCode, Codex, Opencode, Gemini, Copilot, KimiCode)}
