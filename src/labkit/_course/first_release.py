"""What the first release's `.handouts.json` lacks: a digest of each handout's cells.

With it, `up` can tell that a notebook from that release was only opened or run.
"""

CELLS = {
    "tour": "1efa07e3fcf9945d82416513a3c5faa8a4eb755b01b1a558fcbd699c44d5cd85",
    "pools": "510fe1c8f5f24f1ab06eee90ca2b1e98b1816158dd1b0b00ed74c49aa1bf2023",
    "queries": "6bc8f190adc60dde953b6bfe011172974c22a888452a840fc07433bd3be6336e",
    "cost": "c7ec29938f20f8d0fb05a35b8528d2150b7072c4e39812dfdf229fbca8aafca3",
    "postgres": "4f51a7ec14fc0999cef2e1bfa98fc840e9e00409ee84de281682322c6010c712",
    "rates": "a5ed96ff56f52bfb5934cdd45c74323990552bf53573c6c036cf0bb2d2c6d959",
    "timeouts": "cc6d58bbbbb83c15912fb7eebbc066cad23f1c6f19eb7142a1ab227c5784e79d",
    "sensors": "7cb0489ef8ae4eb5ff26d9be9a8cc20aff321d3ef764fcfafd8800dfd8846b21",
    "expand": "f1ee0b2a5c38d4bb31e9bf84029ba7c323e9ee4d9ccf8b86bc662ee8384dfdc1",
    "parsing": "02892e256fa647083b95070a9b1c796543bfa91fb44c207909c9163807c10ea8",
    "scheduler": "48ab423ea6c6218eb844710091b51bc87e060781fcdf5da3ba3f219928533a4e",
    "queued": "4e56a6d98b5e3a63c47c548d1890249fae336ce764bd05dd06cd2548235625b7",
    "monitoring": "b3bbb1ccf24e718682e70ce92882ea6a1416785011bffa0ffc51eae6fd127dea",
    "airflow2": "e1680de778e6441a4034102e05546d74fde80b49663828aa2724138f9276e9f1",
    "guardrails": "2883ed9f9cb1abb6e87e547881af5b6db6419cad40a36b4ae3918516d9c6ddad",
    "capstone": "a884b84012e4fe0a917bf59046f516ee634fc54556ad47ad04851647253a4409",
}
