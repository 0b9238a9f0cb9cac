# Runs once, before each command that is behind Codex's proxy. zsh finds it by ZDOTDIR, and bash by BASH_ENV.

if [ "$CODEX_WORKER_PROXY" = closed ]; then
    # A proxy that lets nothing through only does harm: some clients send it their calls to the loopback, and Codex
    # ends a whole command at the first refusal. It is the sandbox that cuts off the network, not these variables.
    unset NODE_USE_ENV_PROXY $(
        command -p env | command -p sed -nE "s,^([A-Za-z_]+)=(${HTTP_PROXY:-no proxy}|${ALL_PROXY:-no proxy})\$,\1,p"
    )
else
    # Codex tells Node to use the proxy. Node 22 then prints a warning at each start, which fails tests that expect none.
    if node --disable-warning=UNDICI-EHPA --version >/dev/null 2>&1; then
        export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }--disable-warning=UNDICI-EHPA"
    fi
    # npm warns of these, and does not use them.
    unset npm_config_http_proxy NPM_CONFIG_HTTP_PROXY
    # httpx refuses to make any client while a SOCKS proxy is named. The HTTP proxy serves the same hosts.
    unset ALL_PROXY all_proxy
    # A test may address its own server so.
    export NO_PROXY="$NO_PROXY,0.0.0.0" no_proxy="$no_proxy,0.0.0.0"
fi

unset CODEX_WORKER_PROXY
case $ZDOTDIR in */codex_worker/codex/shell) unset ZDOTDIR ;; esac
case $BASH_ENV in */codex_worker/codex/shell/.zshenv) unset BASH_ENV ;; esac
