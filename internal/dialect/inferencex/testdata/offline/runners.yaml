h200: [h200-east_0, h200-west_0]
gb200: [gb200-east_0]
