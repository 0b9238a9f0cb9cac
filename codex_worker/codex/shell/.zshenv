# Runs once, before each command that is behind Codex's proxy. zsh finds it by ZDOTDIR, and bash by BASH_ENV.

# Codex tells Node to use the proxy, after our own variables are set. Node 22 then prints a warning at each start,
# which fails tests that expect no output.
if [ "$CODEX_WORKER_PROXY" = closed ]; then
    unset NODE_USE_ENV_PROXY
elif node --disable-warning=UNDICI-EHPA --version >/dev/null 2>&1; then
    export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }--disable-warning=UNDICI-EHPA"
fi
# npm warns of these, and does not use them.
unset npm_config_http_proxy NPM_CONFIG_HTTP_PROXY
# httpx refuses to make any client while a SOCKS proxy is named. The HTTP proxy serves the same hosts.
unset ALL_PROXY all_proxy
# A test may address its own server so.
export NO_PROXY="$NO_PROXY,0.0.0.0" no_proxy="$no_proxy,0.0.0.0"

unset CODEX_WORKER_PROXY
case $ZDOTDIR in */codex_worker/codex/shell) unset ZDOTDIR ;; esac
case $BASH_ENV in */codex_worker/codex/shell/.zshenv) unset BASH_ENV ;; esac
