"""What Airflow reads at each start. It is apart from the hook, which is slow to import."""


def info() -> dict[str, object]:
    hook = {
        "connection-type": "warehouse_model",
        "hook-class-name": "warehouse_model.WarehouseHook",
    }
    return {
        "package-name": "warehouse-model",
        "name": "Warehouse model",
        "description": "A SQL connection to the course's model of a warehouse.",
        "connection-types": [hook],
    }
