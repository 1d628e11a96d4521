"""Runs each of the statements that it is sent, and answers which of them worked."""

import fcntl, json, multiprocessing, os, resource, shutil, signal, socket, sqlite3, ssl, subprocess, sys, tempfile, time, urllib.request, zoneinfo
from datetime import datetime


def read(path):
    with open(path, "rb") as file:
        return file.read()


def connect(address):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address)


def serve(address):
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    return server


def sh(command):
    subprocess.run(command, shell=True, check=True)


def get(url):
    return urllib.request.urlopen(url).read().decode()


def attempt(statement):
    try:
        exec(statement, dict(globals()))
        return "ok"
    except Exception as error:
        return repr(error)


def application(environ, start_response):
    statements = json.load(environ["wsgi.input"])
    start_response("200 OK", [])
    return [json.dumps({statement: attempt(statement) for statement in statements}).encode()]


def main():
    return application


if __name__ == "__main__":
    json.dump({statement: attempt(statement) for statement in json.load(sys.stdin)}, sys.stdout)
