from codex_worker.gates.environment import INCLUDE_FILE as INCLUDE_FILE
from codex_worker.gates.environment import Checkout as Checkout
