"""supervisord's configuration, made from the table of services."""

from labkit._stack.services import TABLE

# Paths are relative to the stack's data folder.
_SERVER = """\
[supervisord]
nodaemon = true
logfile = /dev/null
logfile_maxbytes = 0
pidfile = supervisord.pid
childlogdir = logs

[inet_http_server]
port = %(ENV_STACK_SUPERVISOR)s
username = labkit
password = %(ENV_STACK_SUPERVISOR_PASSWORD)s

[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
"""
# Nothing restarts by itself, so a service that dies stays dead for the learner to see.
_PROGRAM = """
[program:{row.name}]
command = python -m services.launch {row.name}
autostart = {autostart}
autorestart = false
startsecs = 0
stopsignal = {row.stop_signal}
stdout_logfile = logs/{row.name}.log
stdout_logfile_maxbytes = {row.log_megabytes}MB
stdout_logfile_backups = 1
redirect_stderr = true
"""


def text() -> str:
    programs = (_PROGRAM.format(row=row, autostart=row.runs != "extra") for row in TABLE.values())
    return _SERVER + "".join(programs)
